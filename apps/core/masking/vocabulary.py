"""The words that the rules look for, in English, Portuguese and Spanish, as folded text spells them."""

import re


def _set(words: str) -> frozenset[bytes]:
    return frozenset(words.encode().split())


CARD_WORDS = _set(
    "card cards cartao cartoes tarjeta tarjetas visa mastercard amex elo hipercard diners cvv cvc"
)
CARD_NAMES = _set(
    "card cards cartao cartoes tarjeta tarjetas pan cc cardnumber cardnum cardno creditcard ccnumber ccnum"
)
EXPIRY_NAMES = _set("exp expiry expiration")
CODE_NAMES = _set("cvv cvv2 cvc cvc2 cvn securitycode")
CODE_PHRASES = (_set("security code"), _set("codigo seguranca"), _set("codigo seguridad"))
PASSWORD_WORDS = _set("password passwd passcode passphrase senha contrasena pin")
SECRET_NAMES = _set("secret apikey clientsecret secretkey")
# These are secrets only at the end of a name: `access_token_expires_in` is none.
SECRET_ENDINGS = (
    *((kind, b"token") for kind in (b"access", b"refresh", b"auth", b"api", b"bearer")),
    (b"private", b"key"),
)
# What else the label of a field for a secret may say.
QUALIFIERS = _set(
    "new old current confirm confirmation repeat temporary your my user account login admin wifi database db"
    " card credit debit number code security api key client access app x"
    " nova nueva atual actual antiga confirmar confirmacao sua su do da de del la cartao tarjeta codigo acesso"
    " seguranca seguridad"
)
# With one of these, a name speaks about a secret and holds none: `has_access_token`, `forgotpassword`.
ABOUT_A_SECRET = _set("has is show require forgot reset change invalid esqueci tipo")
MARKER = re.compile(rb"\[(?:withheld|retido|retenido):[a-z]{3,10}(?: \*{4}\d{4})?\]")
NOT_A_PASSWORD = re.compile(
    rb"an?|the|[ao]s?|uma?|el|l[ao]s?|un[ao]?|yes|no|not|sim|nao|si|null|none|true|false|wrong|incorrect|invalid"
    rb"|expired|forgot(?:ten)?|new|old|blocked|locked|required|correct|reset|weak|too"
    rb"|being|still|now|missing|valid|case-sensitive|pessoal|muito|muy|(?:obrigatori|obligatori|necess?ari)[ao]"
    rb"|(?:errad|incorret|incorrect|invalid|expirad|vencid|esquecid|olvidad|bloquead|nov|nuev|corret)[ao]"
)
