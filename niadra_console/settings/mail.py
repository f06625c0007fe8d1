import os

EMAIL_HOST = os.environ.get("NIADRA_SMTP_HOST", "")
