import ast
import html
import json
import re
from pathlib import Path
from urllib.parse import quote

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from replaygate.ingest.scrubbing.scrubber import Scrubber
from replaygate.schemas.config.scrub import ScrubConfig
from replaygate.schemas.tokens import TOKEN, restore, tokens_in, values_by_token

SCRUBBER = Scrubber(b"k" * 32, ScrubConfig())


def scrubbed(*texts, scrubber=SCRUBBER):
    changes, found = scrubber.scrub_texts(texts)
    return [changes.get(text, text) for text in texts], values_by_token(found.values())


def unmarked(text):
    return text.replace("«", "").replace("»", "")


# What stands between « and » must go, and all else must stay. A tuple is one conversation.
MARKED = [
    "Write to «o'neil+shop@mail.example.co.uk». Or «+44 7700 900123», «(415) 555-0178» or «020 7946 0958».",
    "Cards «4111 1111 1111 1111» and «378282246310005», IBAN «DE89 3704 0044 0532 0130 00» EUR, SSN «078-05-1120».",
    "From «203.0.113.9» and «2001:db8::8a2e:370:7334», not 127.0.0.1, version 1.2.3.4 or Chrome/120.0.0.0.",
    "Ship to «742 Evergreen Terrace», «Apt 4B», Springfield, IL «62704» or «Hauptstraße 5» by 2025-03-04 14:00.",
    'Use «9120 Alder Springs» «Suite 12» for the 2 Economy Class seats. {"po_number": "«PO123456»"}',
    "My address is «4 Kauri Heights» and I need 3 of them by Friday.",
    'File "agent.py", line 1336, in step {"get_customer": "visible"}',
    "I was born on «3rd March 1984» and fly on 3 March 2025 for $1984.",
    "My order number is «88213», and my claims are «CLM-4410», «CLM-4411» and «X99812». I want to order 2000 units.",
    "Booking reference «QWKZPT», tracking «1Z999AA10123456784», card ending in «4242», flight UA1234, seat 14C.",
    "My name is «Tendai» «Mapfumo» and my wife «Rutendo» comes too. Dr. «Oyelaran» referred us.",
    "hi, my name is «ilse» «brandvold» and i need help",
    "«Wiremu» «Tamihana» here. I write on behalf of «Ludwig» van «Beethoven».",
    "Good afternoon. «Tavish» «Oyelowo» writing. It went to my sister, so can «Mark» «Hooperton» collect it?",
    "I'm «Zuberi». Ask for «Mbeke». It has shipped, «Ozioma». Checked Luggage Allowance applies, as in Kuala Lumpur.",
    "Meine Bestellung in Größe 40 fehlt. Ihre Rechnung war falsch. Lisinopril Hydrochlorothiazide is in stock.",
    '{"applicant": {"first": "«Heather»", "last": "«Hill»"}, "links": {"first": "Start", "last": "End"}}',
    (
        "Please give your full name, date of birth and account number.",
        "1. «Zorblat» «Quorn»\n2. «3 May 1980»\n3. «882130»",
    ),
    ("What is your username?", "«qzorblat»", "And your postcode?", "«m14 5tq»", "How many do you need?", "1500"),
    ("When was she born?", "«12 May 1961»", '{"time_to_first_token": 0.004288911819458008}'),
    "This is Larkspur Home Goods. I'm Gold tier, flying Basic Economy from San Jose to New York.",
    "- **Name:** «Xiomara» «Quispe»\n- **Member ID:** «H4471902»\n- **Plan name:** Silver\n- **DOB:** «04/17/1961»",
    '{"customerId": "«c-81»", "orderIds": ["«A1»", "«B2»"], "orders": ["#«W4412»"], "item_id": "6086499569"}',
    '{"accounts": {"«chk4410»": {"balance": 10}, "«sav9921»": {"balance": 4410}}}',
    '{"id": "«u7»", "name": "«Oluwaseun» «Adeyemi»", "email": "«x@y.org»"}',
    '{"id": "8812345", "name": "Amber Glass Vase", "price": 12.5}',
    '{"patient": {"id": "«p1»", "name": [{"given": ["«Eir»"], "family": "«Dahl»"}]}}',
    '{"plan": {"name": "Grace Plus"}, "note": "Mr ", "zip": null}',
    '{"name": "get_order", "id": "call_12345678", "arguments": {}, "max_tokens": 100}',
    '{"next_page_token": "a81b2c3d4e5f6g7", "last_login": "2024-01-02", "two_factor_auth": "enabled_via_sms"}',
    '{"user": "«jdoe»", "thread.id": 140234} {"name": "«Priscilla» «Vane»"} get_order(order_id=order_id)',
    "name,member_id,age\n«Thandiwe» «Dlamini»,«7»,33\n\n| Name | Price |\n|---|---|\n| Stoneware Teapot | 7 |",
    "| **Passenger** | Date of birth | Seat |\n|---|---|---|\n| «Ragnhild» «Moe» | «1 May 1970» | 7A |",
    '{"properties": {"email": {"type": "string"}, "user_id": {"title": "User Id"}, "name": {"type": "string"}}}',
    "Customer(id='«k9»', first_name='«Ífé»', phone='«5550100123»', tier='gold')",
    '{"total": 12, "last_name": "«Okonk»',
    "GET https://api.example.com/v1/orders/«ORD-48213»?user_id=«77120»&limit=20",
    "<customer><lastName>«Brandvold»</lastName><tier>gold</tier></customer>",
    '{"user.id": "«jdoe»", "gen_ai.response.id": "msg_9912345", "server.address": "a.example.com"}',
    '{"sku": "TEA-48213", "model": "XR-50000"} The TEA-48213 costs 4111.',
    ('{"first_name": "«Will»", "last_name": "«Brown»"}', "Will you ship the brown one? Thanks, «Will». «WILL» «BROWN»"),
    ('{"first_name": "«May»"}', "Sure, «May»: it leaves on May 23, or later in May."),
    ('{"first_name": "«Mia»", "origin": "MIA"}',),
    ('{"surname": "«Núñez»", "pnr": "«K7XQ2P»"}', "«NUNEZ», «k7xq2p», «núñez»"),
    ('{"dob": "«1990-04-05»", "date": "2024-04-05"}', "That is «April 5, 1990», not April 6, 1990."),
    ('{"customer_id": "«42»", "price": "42", "count": 42}', "Customer «42» paid $42 for 42 items."),
    ('{"order_id": "«4711»", "total": 4711}', "«4711» costs $4711, or 4711.50 with 4711 points."),
    ('{"order_id": "«ORD-48213»"}', "That was «48213»."),
    ('{"full_name": "«田中太郎»"}', "こんにちは«田中太郎»さん"),
    "Try «0176/12345678», «030 / 1234567», «98765 43210», «(11) 91234-5678», «612 34 56 78» or «4155550178» «x12».",
    "Use «4222222222222», «4111.1111.1111.1111», «4111-1111-1111-1112», cc«4012888888881881» or ****«4242».",
    "My card is «4111 1111 1111 1111» 12/27, or else «de89370400440532013000».",
    "«AB 12 34 56 C», «12345678Z», «RSSMRA85T10A562S», «ABCPE1234F», «756.9217.0769.85», «00:1A:2B:3C:4D:5E»",
    "At 1715800000 it was 1 234 567.89 for 978-0-306-40615-7, sizes 36 38 40 42 44, 1859 - 1679 - 2140, 7568/10000.",
    ('{"item_ids": ["1151293680", "4983901480"], "Tea Kettle": "9832717871"}', "Is 4983901480 like 9832717871?"),
    '{"TaxNumber": "«123456789»", "sin": "«046454286»", "phoneHome": "«5550100124»", "name_first": "«Wiremu»"}',
    '{"kundennummer": "«8812345»", "prénom": "«Maëlle»", "straße": "«Am Hang 3»", "фамилия": "«Петров»", "prix": 1250}',
    '{"姓名": "«王小明»", "订单号": "«20240501123»", "价格": 12} 我叫«李明» 电话«13800138000»请发到«w@qq.com»谢谢',
    "Meine Kundennummer ist «8812345», geboren am «3. März 1984», «Berliner Allee 12», «10115» Berlin.",
    "Vivo en «Calle de Alcalá 45». Meu nome é «Joaquim» «Barroso». Меня зовут «Иван» «Петров», заказ «4471902».",
    "It went to «763 Broadway» or «12 bis rue des Lilas» or «Via Roma, 12» or «Storgata 12» or «3/45 George St».",
    "Add «Thandiwe» «Dlamini» to it, send 5.50 to «Oyelaran» «Babatunde», and ask for Mechanical Keyboard.",
    "Could you move «Omkaar» «Dugar» onto the bus from Kuala Lumpur? Vielen Dank.\n\nKind regards\n«Arunima» «Bhat»",
    "Staff number «310904», flight number HAT0391, the number 123456.",
    '{"checkout": "«HLXZFG73151072»", "lot": "A12345678"}',
    "It is at «38 Mcmillan Turn», or «197 rue Drouin» «Suite 329». Change to 2 Bluetooth Speakers.",
    "Charge «4228858827685958», store «4111111111111111» and page «4155550178» about item 4238115171.",
    "GET /users/«77120»/orders/«991822» /products/12345 /orders/v2",
    ("Your first name, last name and zip code, please?", "«Thandiwe» «Dlamini», «28236»."),
    ("What is your date of birth?", "I fly 2025-03-04; «1 May 1970»", "Your account number?", "Sure, «8821»."),
    "YOUR REFUND ISSUED. THE PAYMENT METHOD STANDS. WELCOME ABOARD! YOUR RESERVATION «QWKZPT» IS CONFIRMED.",
    "name,notes\n«Thandiwe» «Dlamini»,paid by «4111111111111111» for «a@b.org»\n«Eir» «Dahl»,ok",
    '{"accounts": {"«chk4410»": {"note": "try «415-555-0178»"}, "«sav9921»": {"balance": 4410}}}',
    "def open(host, password=fallback_password):\n    self.api_key = api_key\n    secret = vault\napi_key = settings",
    'access_token: Optional[str] = None\npassword: bytes\nsecret = os.environ["APP"]\nsurname = forms.CharField()',
    "connect(password=args.pw, credentials=s3_credentials)\nprivate_key: RSAPrivateKey\nDB_PASSWORD=$ROOT_PW",
    '{"errors": {"surname": "must not be blank", "street": "Not Provided", "password": "too weak", "dob": "missing"}}',
    '{"user_id": "is required", "customer": "Not Found"}',
    '{"last_name": "«Long» «Too»", "street": "«No Name Road»"} user_id: «mo_key», [("surname", -1)]',
    '{"authorization": "DECLINED", "credentials": "include", "pin": "top-right", "last_name": "«Too»"}',
    "Passenger: «Okonkwo»(adult)\norder_id=«KX41ZZ»[paid]\nuser_id=«jo_data_77»",
    "| Detail | Entry |\n|---|---|\n| **Surname** | «Vasquo» |\n| Seat | 7A |\n| Date of birth | «2 June 1971» |",
    "| Name | «Ilka» «Vasquo» |\n|---|---|\n| Plan | Silver |\n| Member number | «5512» |",
    "| Last name | Rides |\n|---|---|\n| «Pan» | 3 |\n| «Vasquo» | 4 |",
    "| Parameter | Description |\n|---|---|\n| password | Sent with each login |\n| surname | As printed |",
    " seat | surname | zip\n------+---------+------\n      | «Vasquo»  | «0150»\n(1 row)",
    '{"columns": ["seat", "surname"], "index": [0, 1], "data": [["7A", "«Vasquo»"], [null, "«Oduya»"]]}',
    '{"fields": [{"name": "zip", "type": "text"}, {"name": "seat"}], "rows": [["«0150»", "7A"]]}',
    '[["surname", "seat"], ["«Vasquo»", "7A"]] [("surname", "«Oduya»"), ("plan", "Gold")]',
    "[('phone', 'Phone'), ('surname', 'desc'), ('password', 'str')] ['password', 'surname'] [['a', 'b']]",
    "INSERT INTO t (`surname`, seen, dob) VALUES ('«Vasquo»', now(), DATE '«1971-06-02»'), (?, 'a, b', :dob)",
    "WHERE surname NOT LIKE '%«vasq»%' AND user_id IN ('«a1»', '«b2»') AND upper(t.forename) = '«ILKA»' AND n IN (1)",
    "Key (seat, surname)=(7A, «Vasquo») already exists.",
    '{"db.query.text": "SET seat = $2, zip = $1", "db.query.parameter.0": "«0150»", "db.query.parameter.1": "7A"}',
    '{"db.query.parameter.1": "«Oduya»", "db.query.text": "INSERT INTO t (seat, surname) VALUES (?, ?)"}',
    "2 errors\nowner.zip\n  Too short [input_value='«015»', input_type=str]\nseat\n  Bad [input_value='77', a=b]",
    '[{"loc": ["body", "dob"], "msg": "Bad", "input": "«2.6.71»"}, {"loc": ["body", "seat"], "input": "77"}]',
    "Row(dob=datetime.date(«1971, 6, 2»), member_id=ObjectId('«5f1d7a»'), seen=datetime.date(2024, 1, 2))",
    '{"dob": {"day": "«2»", "month": "«June»", "year": "«1971»"}, "zip": {"S": "«0150»"}, "surname": {"$ref": "#/a"}}',
    '{"_id": {"$oid": "«5f1d7a9c»"}, "surname": {"$in": ["«Vasquo»"]}, "seen": {"$date": "2024-01-02"}}',
    '[{"old_value": "«0150»", "field": "zip"}, {"field": "seat", "new_value": "7A"}, {"type": "zip", "text": "5 MB"}]',
    '{"element": "Surname input field", "text": "«Vasquo»", "phone": {"value": "«5550188»", "type": "home"}}',
    '{"guests.0": "«Ilka» «Oduya»", "user.phones.11": "«5550188»"} /find?where[surname]=«Vasquo»&page[size]=20',
    ("My account number is «5120 7743».", '{"q": "«51207743»"} «5120-7743», «512 077 43», not 5120.7743 or 15120774'),
    ('{"member_id": "«20240611»", "postcode": "«EC1A 4BD»"}', "«2024 0611» at «ec1a4bd» on 2024-06-11"),
    ("Ring me on «0161 496 0735».", '{"dest": "«441614960735»", "alt": "«1614960735»", "other": "441614960736"}'),
    (
        "My name is «Ilka» «Vasquo».",
        "«Ilka»«Vasquo»_bill.pdf «vasquo»_cv.pdf «Vasquo»2024 scanOf«Vasquo».png «ilka»«vasquo» /x/«ilka»_files",
        "Ilkapur, Silka, ask_ilka, askIlka(), Zm9vIlka3bQx9",
    ),
    ('{"first_name": "«Will»", "last_name": "«Brown»"}', "«Will»«Brown».pdf, brownies.pdf, goodwill.pdf"),
    "/home/«oduya»/a /Users/«i.vasquo»/b C:\\Users\\«tavish»\\c /home/user/d /home/runner/e x.org/home/kettlez",
    ('{"dob": {"day": "«2»", "year": "«1971»"}}', "Customer 2, «2 June 1971», paid 1971."),
]


@pytest.mark.parametrize("marked", MARKED, ids=range(len(MARKED)))
def test_identifiers_go_and_working_values_stay(marked):
    marked = [marked] if isinstance(marked, str) else list(marked)
    texts, values = scrubbed(*map(unmarked, marked))
    assert [TOKEN.sub(lambda token: f"«{values[token[0]]}»", text) for text in texts] == marked
    assert scrubbed(*texts)[0] == texts


@pytest.mark.parametrize(
    "text",
    [
        '{"authorization_token": "«abc123»", "headers": {"Authorization": "Bearer «zzz.yyy»"}, "input_tokens": 3}',
        "postgres://app:«s3cr3t»@db.example.com/shop and «sk-" + "proj-Ab12Cd34Ef56Gh78Ij90»",
        "My password is «Tr0ub4dor&3», my PIN is «4821». The password is incorrect. Again: «Tr0ub4dor&3»",
        "GET /v1?api_key=«9f8e7d6c»&page=2 «eyJhbGciOiJIUzI1NiJ9.eyJzdWIiOiIxIn0.c2ln»",
        "-----BEGIN RSA PRIVATE " + "KEY-----\n«MIIBOgIBAAJBAKj34\nGkxFhD90vcNLYL»\n-----END RSA PRIVATE KEY-----",
        "curl -u admin:«hunter22» --token «abcdef12» -H 'X: Basic «dXNlcjpwYXNzd29yZA==»' in Basic Economy",
        "image: grafana:11\nADMIN_PASSWORD: «grafana»\nsecret_key = '«pencil»'\nimport pencil",
        '{"client_secret": "«stale_grant_xq»", "stale_grant_xq": true, "note": "was «stale_grant_xq»"}',
        "password=«tiger4lily» ok\npassword: «swordfish», user: me\npassword = «blue_heron»\nIt is «swordfish».",
        "PASSWORD=«my_secret»\n/in?password=«old_key»&a=1\npassword: «SuperSecret»\npwd=«aB(x9)k2»\nsecret: «top_key»",
        "PGPASSWORD=«k2Lw9x» psql -p5432; SMTP_PASS=«Vb7q» mysql -h db -p«r00tpw» shop; mysql -p shop; FIRST_PASS=done",
        "[(b'accept', b'*/*'), (b'x-api-key', b'«Zk29Lq»')] conf['password'] = '«a1b2»' 'secret' => '«c3d4»'",
        "    password = «quillfish»\npassword: «Autumn(1999»)\npwd=«$uper_cat» {'credentials': '«letmego»'}",
        "Authorization: Token «Hq81mzPw»\n[('authorization', 'Token «Jr72naQx»')]",
    ],
    ids=lambda text: text[:20],
)
def test_credentials_are_removed_and_not_kept(text):
    [result], values = scrubbed(unmarked(text))
    assert result == "".join(
        piece if at % 2 == 0 else "<secret>" for at, piece in enumerate(text.replace("»", "«").split("«"))
    )
    assert not values
    assert scrubbed(result)[0] == [result]


def test_one_value_has_one_token_however_it_is_spelled():
    record = {"last_name": "N'Dïaye", "email": "a@b.org"}
    texts = [json.dumps(record), json.dumps(json.dumps(record)), repr(record), "/find?q=a%40b.org", "N'Dïaye"]
    results, values = scrubbed(*texts)
    assert len(tokens_in("".join(results))) == 2
    assert [restore(text, values) for text in results] == texts


@pytest.mark.parametrize(
    "spell",
    [
        lambda text: html.escape(text).encode("ascii", "xmlcharrefreplace").decode().replace("&#233;", "&eacute;"),
        lambda text: quote(quote(text)),
        lambda text: quote(text).lower(),
        lambda text: repr(text.encode()),
    ],
    ids=["html", "url twice", "url in lower case", "bytes"],
)
def test_known_values_are_found_behind_other_escapes(spell):
    spelled = spell("for Réka D'Ařvo, rd@post.example")
    texts = ['{"full_name": "Réka D\'Ařvo"}', spelled, json.dumps({"body": spelled})]
    results, values = scrubbed(*texts)
    assert not re.search("(?i)ka|vo|post", "".join(results))
    assert len(tokens_in(json.loads(results[2])["body"])) == 3
    assert [restore(text, values) for text in results] == texts


def test_numbers_leave_json_and_reprs_valid():
    record = {
        "user_id": 7,
        "order_ids": [123456, 9],
        "price": 7,
        "card": 4111111111111111,
        "cvv": 123,
        "n": "a, 123456, b",
    }
    bodies = [json.dumps({"body": write(record)}) for write in (json.dumps, repr)]
    (once, python, twice, mixed), _ = scrubbed(json.dumps(record), repr(record), *bodies)
    assert ast.literal_eval(json.loads(mixed)["body"]) == json.loads(once)
    assert json.loads(once) == json.loads(json.loads(twice)["body"]) == ast.literal_eval(python)
    assert (json.loads(once)["price"], json.loads(once)["cvv"], len(tokens_in(once))) == (7, "<secret>", 4)


def test_users_add_and_exempt():
    config = ScrubConfig(
        keys=("badge_colour",),
        patterns=(r"locker (\d+)",),
        keep_keys=("ticket_id",),
        keep=("Help@shop.com",),
        keep_patterns=(r"ORD-0+",),
        keep_kinds=("ip",),
    )
    text = '{"badgeColour": "teal", "ticket_id": "TCK-12345"} locker 12, help@shop.com, ORD-00000, 203.0.113.9'
    assert set(scrubbed(text, scrubber=Scrubber(b"k" * 32, config))[1].values()) == {"teal", "12"}


KEYS = st.sampled_from("user_id orders name first_name email dob address phone id price note customer zip".split())
PIECES = st.sampled_from(
    [
        *"\\\"'%{}[]:, \n\0é😀田",
        "Zoë",
        "N'Diaye",
        "a@b.org",
        "ORD-48213",
        "123456",
        "%40",
        "%2540",
        "&#39;",
        "\\xc3\\xab",
        "C:\\Users\\",
        "Vasquo",
        "5120 7743",
        "51207743",
        "\\u00e9",
        "my name is ",
        "1990-04-05",
    ]
)
TEXTS = st.lists(PIECES | st.text(max_size=3), max_size=8).map("".join)
VALUES = st.recursive(
    TEXTS | st.integers(-9, 10**7) | st.sampled_from([123456, 1.5, None]),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(KEYS, inner, max_size=4) | inner.map(json.dumps),
    max_leaves=10,
)


@settings(max_examples=300)
@given(st.dictionaries(KEYS, VALUES, min_size=1), TEXTS)
def test_restoring_scrubbed_text_gives_the_original(record, prose):
    texts = [json.dumps(record), json.dumps(record, ensure_ascii=False, indent=1), repr(record), prose]
    texts.append(texts[0][: len(texts[0]) // 2])
    results, values = scrubbed(*texts)
    assert [restore(text, values) for text in results] == texts
    assert json.loads(results[0]).keys() == json.loads(results[1]).keys() == record.keys()


def test_each_possessive_group_ends_in_a_branch_that_fails():
    """Without it, Python up to 3.11.4 keeps what the group's last, failed try had consumed."""
    root, possessive = Path(__file__).parents[2], re.compile(r".{5}(?<!\\)\)(?:[*+?]|\{+[\d,]+\}+)\+")
    sources = [path for folder in ("ingest", "replay", "schemas", "scoring") for path in (root / folder).rglob("*.py")]
    endings = [(path.name, ending) for path in sources for ending in possessive.findall(path.read_text())]
    assert endings
    assert [(name, ending) for name, ending in endings if not ending.startswith("|(?!)")] == []
