import hashlib
import secrets
import string


def random_token(length: int = 40, alphabet: str = string.ascii_letters + string.digits) -> str:
    return "".join(secrets.choice(alphabet) for _ in range(length))


def fingerprint(token: str) -> str:
    """Returns the hash that is stored for a token. Tokens are long and random, so it need not be slow or
    salted.
    """
    return hashlib.sha256(token.encode()).hexdigest()
