"""The only settings: installations differ by their environment alone."""

from niadra_console.settings.base import *  # noqa: F403
from niadra_console.settings.mail import *  # noqa: F403
from niadra_console.settings.sign_in import *  # noqa: F403
