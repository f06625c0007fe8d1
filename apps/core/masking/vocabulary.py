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
# It is also the shell's working directory, so it counts only as a name whose value is not a path.
SHORT_PASSWORD_NAME = b"pwd"
SECRET_NAMES = _set("secret apikey clientsecret secretkey")
# These are secrets only at the end of a name: `access_token_expires_in` is none.
SECRET_ENDINGS = (
    *((kind, b"token") for kind in _set("access refresh auth api bearer login oauth bot security")),
    (b"private", b"key"),
)
# A name that ends in one of these may hold a secret, which is withheld if it looks like a token.
TOKEN_NAMES = _set("token jwt credential credentials jsessionid phpsessid accesstoken authtoken")
# The same goes for a name that ends in "key" after one of these.
SECRET_KEYS = _set("access account admin auth consumer encryption license master role signing subscription")
# Tokens of these kinds are ordinary ids, which a replayed agent needs as they were.
HARMLESS_TOKENS = _set(
    "page paging pagination next prev previous continuation cursor scroll sync delta resume change start end"
    " idempotency request client correlation trace tracking task cart checkout order quote booking offer"
)
HEADER_NAMES = _set("authorization cookie cookies")
# What else the label of a field for a secret may say.
QUALIFIERS = _set(
    "new old current confirm confirmation repeat temporary your my user account login admin wifi database db"
    " card credit debit number code security api key client access app x"
    " nova nueva atual actual antiga confirmar confirmacao sua su do da de del la cartao tarjeta codigo acesso"
    " seguranca seguridad set proxy"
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
