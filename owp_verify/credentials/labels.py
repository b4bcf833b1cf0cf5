"""Telling the text of a login form from a password.

Translation files are full of entries such as `"password": "Wachtwoord"`.
"""

import re
import unicodedata

# The word for a password, or its stem, in languages that use the Latin alphabet.
_WORD_FOR_PASSWORD = re.compile(
    "password|passphrase|passwor[td]|kennwort|wachtwoord|wagwoord|contrase|clave|senha|passe|parol"
    "|hasł|hesl|geslo|lozink|jelsz|salasan|lösenord|passord|adgangskode|kodeord|lykilorð|şifre"
    "|slaptažod|salasõna|sandi|laluan|khẩu|pasahitz|fjalëkalim|nenosiri|nywila|cyfrinair|pasvort"
    "|pasfhocal|contrasenya|contrasinal|zaporka|şifrə"
)
# A word in a name which shows that the value is something to display.
_DISPLAY_NAME = re.compile(
    rb"(?:(?<![A-Za-z])|(?<=[a-z])(?=[A-Z]))(?i:show|hide|toggle|forgot|confirm|repeat|retype|reset"
    rb"|change|enter|invalid|wrong|incorrect|label|title|hint|error|message|prompt)(?![a-z])"
)
_JSON_ESCAPE = re.compile(r"\\+u([0-9a-fA-F]{4})")
_SENTENCE = re.compile(r"[^\W\d_]+ ")


def is_label(name: bytes, value: bytes) -> bool:
    """Whether the value under this name is text for people to read."""
    text = _JSON_ESCAPE.sub(lambda escape: chr(int(escape[1], 16)), value.decode(errors="replace"))
    if (opening := _SENTENCE.match(text)) and opening[0].istitle():
        return True
    if any(map(str.isdigit, text)):
        return False
    if _WORD_FOR_PASSWORD.search(text.lower()) or _DISPLAY_NAME.search(name):
        return True
    if name.isupper():  # a setting, whatever script its value is in
        return False
    return any(letter.isalpha() and "LATIN" not in unicodedata.name(letter, "") for letter in text)
