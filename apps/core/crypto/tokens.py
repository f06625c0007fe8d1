import hashlib
import secrets
import string


def random_token(length: int = 40, alphabet: str = string.ascii_letters + string.digits) -> str:
    return "".join(secrets.choice(alphabet) for _ in range(length))


def fingerprint(token: str) -> str:
    """What is stored of a token. Tokens are long and random, so a slow or salted hash would add nothing."""
    return hashlib.sha256(token.encode()).hexdigest()
