"""Keys, labels and introductions in languages other than English."""

# ruff: noqa: RUF001
import re
import unicodedata

from replaygate.ingest.scrubbing.folding import is_unspaced, plain

# German, French, Spanish, Portuguese, Italian, Dutch, Polish, Swedish, Turkish, Russian, Chinese, Japanese and Korean.
LABELS = {
    "secret": """passwort|kennwort|mot de passe|contraseña|senha|wachtwoord|hasło|lösenord|şifre|пароль|密码
        |パスワード|비밀번호""",
    "name": """vorname|nachname|familienname|prénom|nom de famille|nom complet|apellido|apellidos|nombre completo
        |nome completo|sobrenome|cognome|voornaam|achternaam|imię|nazwisko|förnamn|efternamn|soyad|soyadı|имя|фамилия
        |отчество|фио|姓名|氏名|お名前|성명""",
    "bare_name": "nom|nombre|nome|naam|namn|名前|名字|이름",
    "phone": """telefon|telefonnummer|handy|handynummer|rufnummer|téléphone|portable|teléfono|móvil|celular|telefone
        |telemóvel|cellulare|telefoon|telefoonnummer|телефон|电话|手机|手机号|電話|電話番号|전화번호""",
    "card": "kartennummer|kreditkarte|carte bancaire|tarjeta|cartão|carta di credito|kaartnummer|карта|卡号|カード番号",
    "national_id": """steuernummer|steuer id|ausweisnummer|personalausweis|reisepass|sozialversicherungsnummer|passeport
        |sécurité sociale|pasaporte|cédula|passaporte|codice fiscale|passaporto|paspoort|burgerservicenummer
        |personnummer|kimlik no|паспорт|снилс|инн|身份证|身份证号|护照号|マイナンバー|주민등록번호""",
    "address": """anschrift|adresse|dirección|domicilio|endereço|morada|indirizzo|adres|adress|адрес
        |地址|住所|주소""",
    "street": "straße|strasse|straat|calle|rue|rua|ulica|улица",
    "postcode": "plz|postleitzahl|code postal|código postal|cep|postnummer|индекс|邮编|郵便番号|우편번호",
    "birth_date": """geburtsdatum|geboren|naissance|né le|née le|nacimiento|nací|nacido|nacida|nascimento|nasci|nascita
        |nato il|nata il|geboortedatum|urodzenia|födelsedatum|doğum tarihi|рождения|出生日期|生日|生年月日|생년월일""",
    "record": """kundennummer|kundennr|kunde|bestellnummer|bestellung|auftragsnummer|auftrag|kontonummer|konto
        |buchungsnummer|buchung|rechnungsnummer|rechnung|vertragsnummer|sendungsnummer|versichertennummer|commande
        |compte|dossier|facture|pedido|cuenta|reserva|factura|cliente|conta|ordine|conto|prenotazione|fattura
        |klantnummer|ordernummer|bestelling|rekeningnummer|zamówienie|zamówienia|kundnummer|sipariş|заказ|заказа|счет
        |счета|договор|договора|订单|订单号|账号|单号|注文番号|会員番号|口座番号|予約番号|주문번호|계좌번호""",
}
INTRODUCTIONS = """herr|frau|madame|monsieur|señor|señora|sr.|sra.|signor|signora|meneer|mevrouw|je m'appelle
    |mon nom est|me llamo|mi nombre es|mein name ist|ich heiße|ich heisse|mi chiamo|il mio nome è|meu nome é
    |me chamo|chamo-me|mijn naam is|ik heet|nazywam się|mam na imię|jag heter|jeg heter|jeg hedder|benim adım
    |меня зовут"""
RESIDENCES = """wohne in der|wohne in|wohne am|j'habite|vivo en|moro na|moro em|abito in|woon op|woon aan de|woon aan"""
LINKS = "ist|lautet|am|est|le|au|es|el|é|è|em|il|op|to|är|это|n°|nº|№"
UNSPACED_NAME = re.compile(
    r"(?:我叫|我的名字[是叫]|姓名[是为]|名前は|氏名は|이름은 )"
    r"([\u4e00-\u9fff]{2,4}|[\u30a0-\u30ff]{2,12}|[가-힣]{2,3}(?=[입이]))"
    r"|([\u4e00-\u9fff]{2,4})と申します"
)

_NUMBER_WORD = re.compile(r"(?:^| )(?:id|nr|no|num|numero|nummer)$")


def _spelled(key: str) -> str:
    key = re.sub(r"[\W_]+|(?<=[a-z])(?=[A-Z])", " ", unicodedata.normalize("NFC", key)).strip()
    return plain(key) if max(key, default="") < "\u0250" else key.lower()


_ROLES = {_spelled(label): role for role, labels in LABELS.items() for label in labels.split("|")}
_UNSPACED = [label for label in _ROLES if is_unspaced(label[0])]
UNSPACED_LABEL = re.compile(f"({'|'.join(sorted(_UNSPACED, key=len, reverse=True))})码?[是为は은는: \uff1a]*+")
LAST_WORDS = frozenset(label.rpartition(" ")[2] for label in _ROLES if label.isascii())


def role_of(key: str) -> str | None:
    own = _NUMBER_WORD.sub("", spelled := _spelled(key)).split()
    for phrase in (spelled, *(" ".join(own[-count:]) for count in (3, 2, 1))):
        if role := _ROLES.get(phrase):
            return "person" if role == "record" and own[0] in ("nom", "nombre", "nome") else role
    return next((_ROLES[label] for label in _UNSPACED if spelled.endswith(label)), None)
