"""The words that detection goes by."""

from importlib.resources import files


def words(text: str) -> frozenset[str]:
    return frozenset(text.split())


def _listed(name: str) -> frozenset[str]:
    return words(files("replaygate.ingest.scrubbing").joinpath(name).read_text(encoding="ascii"))


NAMES = _listed("names.txt")
"""Given names and surnames that are seldom anything else."""
WORDLIKE_NAMES = _listed("wordlike_names.txt")
"""Names that are also words, places or brands."""
COMMON_WORDS = _listed("common_words.txt")
"""Words that are seldom names."""

OTHER_WORDS = _listed("other_words.txt")
"""More words, places and brands. They are no names by themselves, but may well be part of one."""

PEOPLE = words("""applicant attendee author beneficiary borrower buyer caller candidate cardholder child claimant client
    clinician companion contact counterparty customer cust dependent doctor driver employee father guardian guest holder
    husband insured kin member mother nurse owner parent passenger patient pax payee payer person physician policyholder
    practitioner prescriber recipient requester resident sender shopper signer spouse student subscriber tenant traveler
    traveller user enduser visitor wife assignee renter lessee debtor creditor depositor guarantor remitter consignee
    addressee caregiver therapist rider occupant signatory emergency""")
RECORDS = words("""account acct agreement application appointment bill booking card cart case certificate chart chat
    claim complaint confirmation contract conversation delivery device dispute encounter enrollment folio incident
    invoice itinerary lease line loan loyalty membership meter mortgage order parcel payment policy prescription profile
    purchase receipt record referral refund rental reservation return rma rx serial session shipment sim statement
    subscription thread ticket tracking transaction transfer trip txn visit voucher wallet flyer""")
"""What belongs to one person, so that its id leads to them."""
THINGS = words("""agent aircraft airline airport answer api app article assistant bank branch brand build bundle call
    campaign carrier catalog category channel checkpoint chunk city class clinic cluster commit company completion
    container country coupon course currency dataset department deployment diagnosis discount doc document drug error
    eval event example experiment facility faq feature file fingerprint flight function gate host hotel icd index
    instance item job kb language listing location log menu merchant message model node observation offer operation
    option org organization package page part plan pod procedure process product project promo promotion prompt property
    provider question queue rate region request resource response restaurant result role room route rule run schema
    scope seat section server service shop sku slot source span specialty station status step store tariff task template
    test tier tool topic trace train type lot batch mpn upc ean gtin barcode isbn use variant vendor version warehouse
    workflow zone""")
"""What the agent works with. Their ids and names stay."""
QUANTITIES = words("""amount average balance budget charge cost count days discount distance duration fee height hours
    index length limit max miles min minutes ms ns offset percent points port price qty quantity rate rating score seats
    seconds seq size stock subtotal sum tax time timestamp tokens total value weight width year age page""")
UNITS = words("""usd eur gbp chf cad aud inr jpy dollars dollar euros euro pounds cents points miles km kg lb lbs mg ml
    gb mb ms minutes hours days weeks months years items units pieces bags people tokens times more of percent""")

TITLES = words("mr mrs ms miss mx dr prof sir madam herr frau mme mlle sra jr sr md phd dds dvm ii iii iv")
PARTICLES = words("al bin bint da das de del della den der di do dos du el ibn la le ten ter van von y zu")
STREET_TYPES = words("""street st avenue ave road rd lane ln drive dr boulevard blvd court ct way place pl terrace
    circle cir close crescent highway hwy parkway pkwy square sq trail alley gardens grove mews row walk loop plaza
    ridge heights crossing path pike run hill park view green annex arcade bend bluff branch bridge brook burg bypass
    camp canyon cape causeway center cliff club common corner course cove creek crest crossroad curve dale dam divide
    esplanade estate expressway extension fall ferry field flat ford forest forge fork fort freeway garden gate gateway
    glen harbor haven hollow inlet island isle junction key knoll lake land landing light lock lodge mall manor meadow
    mill mission motorway mount mountain neck orchard oval overpass parade pass passage pine plain point port prairie
    promenade quay ramp ranch rapid rest rise river route shoal shore skyway spring spur station stream summit
    throughway trace track tunnel turnpike underpass union vale valley viaduct village ville vista wall well wharf
    marg nagar chowk ganj colony""")


def singular(word: str) -> str:
    if word.endswith("ies"):
        return word[:-3] + "y"
    return (
        word.removesuffix("es")
        if word.endswith("sses")
        else word[:-1]
        if word[-1:] == "s" and word[-2:] not in ("ss", "us")
        else word
    )


def is_word(lowered: str) -> bool:
    """Whether this could be in a text for another reason than being somebody's name."""
    return len(lowered) < 3 or lowered in WORDLIKE_NAMES or lowered in COMMON_WORDS or lowered in PARTICLES
