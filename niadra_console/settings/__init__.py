"""Every installation uses these settings. They differ only by their environment variables."""

from niadra_console.settings.base import *  # noqa: F403
from niadra_console.settings.mail import *  # noqa: F403
from niadra_console.settings.sign_in import *  # noqa: F403
