"""Regular expressions, which Kafka gives to RE2/J: which are valid, and which names they match."""

import random

import pytest

from differential import build, steps
from differential.build import TIMEOUT_MS, newest
from differential.pair import request
from harness.process import wait_for

TOPICS = ["a", "aa", "aaa", "ab", "b", "A", "K", "k", "s", "7", "a7", "a-b", "b_a", "orders.eu", "orders-eu", "Orders"]
# Added to each subscription. Kafka works a pattern out in the background, and this shows when it has.
WITNESS = "witness"
# A transactional id can be any text.
IDS = [
    *TOPICS,
    "a b",
    "a\nb",
    "\t",
    "\v",
    "{",
    "a{,2}",
    "a{01}",
    "]",
    "\\",
    "é",
    "É",
    "\u212a",
    "\u017f",
    "γδ",
    "中",
    "😀",
]

SYNTAX = r"""
    a ab a|ab a| | () (|a) (a)(b) (?:a|b)+ .* .+ . orders.eu orders\.eu ^a$ ^* a$b $^ \Aa\z a\Z \Ga a\b.b a\B.b \b+a
    a* a+ a? a*? a+? a?? a** a*+ a++ a?+ a??? a*?* *a +a ?a (*a) a|* (?:)* (a*)* (a*)+ a(?i)* a*(?i)+ a*\Q\E+
    a{2} a{2,} a{1,2} a{0} a{2}? a{2}{1} a{2}* a*{2} a{2,1} a{1000} a{1001} a{0,1000} a{0,1001} a{999999999999}
    a{,2} a{01} a{ a{2 a{2,3 a{a} a{1,2,3} {2} { {* {{1} } a*{ (a{100}){100} (a{0,30}){30} (\b|a){300}
    ( ) a) a)(b (a (?i (? (?) (?-) (?i-) (?-:a) (?--i)a (?i-i)A (?ii)A (?imsU)a.b (?x)a (?u)a (?R)a (?d)a (?#c)a
    (?i)a (?i:a)B (?i)a|B (a(?i)|B) ((?i)a)B (?i)(?-i)a (?i)k (?i)S (?i)É (?i)\x{212a} (?i)[^k] (?i)\W (?i)[j-l] (?i)ΓΔ
    (?s)a.b a.b (?m)a$.^b (?ms)a$.^b (?s)a$.^b (?U)a+ (?=a)a (?!b)a (?<=a)b (?<!a)b (?>a) (?|a)
    (?P<n>a) (?<n>a) (?P<1>a) (?P<>a) (?P<a-b>a) (?P<é>a) (?P<n>a)(?<n>b) (?P<n (?P=n) (?'n'a) (a)\1 \k<n>
    \Qorders.eu\E \Qorders.eu \Qa\E+ \Qab\E* \Q\E \Q\\E \Qa\Eb\E \E (?i)\QORDERS\E [\Qa\E] \Q \Qa|b
    \d \D \w+ \W \s \S+ \h \H \R \X \C \N \e \cA \u0061 \U00000061 \a \f \t \v a\nb \r \_ \- \é \\ \ a\ \< \> \y
    \141 \0 \08 \1 \18 \8 \67 \1411 \777 \x61 \x6 \x \xg1 \x+1 \x{61} \x{000000000061} \x{} \x{61 \x{+61} \x{10ffff}
    \x{110000} \x{d800} [\x{d800}-\x{dfff}] [\x{d800}-\x{10ffff}] [\0-\x{d800}] \x{1f600} 😀 [😀]
    [a] [^a] [a-c]+ [c-a] [a-] [-a] [a-b-c]+ [\w-.]+ [.-\w] [\d-a] [--a] [] []] [^] [^]] []-a] [a [a- [[] [[a]] [\]]
    [a&&b] [a--b] [a~~b] [\b] [\A] [\z] [\D] [^\D] [^\d\D] [\s\S] [\x61-\x62] [\141] [^\n]+ [$^.*]
    [[:alpha:]]+ [[:^alpha:]] [[:alnum:]]+ [[:ascii:]] [[:blank:]] [[:cntrl:]] [[:digit:]] [[:graph:]] [[:lower:]]
    [[:print:]]+ [[:punct:]] [[:space:]] [[:upper:]] [[:word:]]+ [[:xdigit:]] (?i)[[:upper:]] (?i)[[:^lower:]]
    [[:nope:]] [[:Alpha:]] [[:alpha]] [:alpha:] [[:] [[:a]b:] [[.a.]] [[=a=]]
    \pL+ \PL \pN \p{L}+ \p{Lu} \p{Ll}+ \P{Lu} \p{^Lu} \P{^Lu} [\p{Lu}\d] [^\pL] [\pL-.]+ \p{Any} \P{Any} \pl \p \p{ \p{}
    \p{L \p^ \pé \p{Letter} \p{Alpha} \p{IsLatin} \p{latin} \p{sc=Latin} \p{Cn} \p{LC} \p{L&} \p{ASCII} \p{Adlam}
    (?i)\p{Lu} (?i)\p{Ll} (?i)\P{Lu} (?i)\P{Ll} (?i)\p{Lt} (?i)\pL (?i)\p{Common} (?i)\p{Greek}+ (?i)\p{Latin}
"""
UNICODE_CLASSES = """
    C Cc Cf Co Cs Lm Lo Lt M Mc Me Mn Nd Nl No P Pc Pd Pe Pf Pi Po Ps S Sc Sk Sm So Z Zl Zp Zs Common Inherited Unknown
    Latin Greek Han Cyrillic Nko Phags_Pa Yi Canadian_Aboriginal Mandaic Chakma
"""
PATTERNS = [
    *SYNTAX.split(),
    *(rf"a?\p{{{it}}}+b?" for it in UNICODE_CLASSES.split()),
    "a b",
    "a{1, 2}",
    "(" * 300 + "a" + ")" * 300,
    "|".join([*(f"orders.region-{it}.created" for it in range(1000)), "ab"]),
]
# What random patterns are made of.
PIECES = r"a b A k 7 - . . * + ? | ( ( ) ) (?: (?i) (?s) [ [^ ] ] { } {2} {0,2} , ^ $ \ \b \w \W \d \pL \Q \E [:alpha:]"


@pytest.fixture(scope="module")
def brokers(start_brokers):
    """A pattern sees every name on a broker, so these hold no other case's."""
    with start_brokers({}, None) as running:
        yield running


def assigned_topics(ask, joining):
    def settled():
        reply = ask(joining)
        assert reply["ErrorCode"] == "NONE", reply
        return reply["Assignment"]["TopicPartitions"]

    return wait_for("an assignment", settled, pause=0.001)


def test_subscriptions(pair):
    created = newest("CreateTopics", Topics=[build.new_topic(it) for it in [*TOPICS, WITNESS]])
    steps.administer(pair, created)
    names = [
        {it["TopicId"]: it["Name"] for it in ask(newest("Metadata", Topics=None))["Topics"]}
        for ask in (pair.ask_kafka, pair.ask_klamm)
    ]
    joining = request("ConsumerGroupHeartbeat", 1, MemberId="a", RebalanceTimeoutMs=TIMEOUT_MS, TopicPartitions=[])
    valid = []
    for index, pattern in enumerate(PATTERNS):
        sent = joining.but(GroupId=f"{pair.name}-{index}", SubscribedTopicRegex=pattern)
        kafka, klamm = (ask(sent)["ErrorCode"] for ask in (pair.ask_kafka, pair.ask_klamm))
        if kafka != klamm:
            pair.failures.append(f"{pattern:.80}: Kafka {kafka}, Klamm {klamm}")
        elif kafka == "NONE":
            valid.append(pattern)
    assert 100 < len(valid) < len(PATTERNS) - 100
    for index, pattern in enumerate(valid):
        sent = joining.but(GroupId=f"{pair.name}-valid-{index}", SubscribedTopicRegex=f"{WITNESS}|{pattern}")
        kafka, klamm = (
            sorted(known[it["TopicId"]] for it in assigned_topics(ask, sent))
            for ask, known in zip((pair.ask_kafka, pair.ask_klamm), names, strict=True)
        )
        if kafka != klamm:
            pair.failures.append(f"{pattern:.80}: Kafka {kafka}, Klamm {klamm}")


def list_ids(pair, patterns):
    for transactional_id in IDS:
        pair.send(build.init_producer(5, transactional_id))
    for pattern in patterns:
        pair.send(newest("ListTransactions", TransactionalIdPattern=pattern))


def test_transactional_ids(pair):
    list_ids(pair, PATTERNS)


@pytest.mark.parametrize("seed", [0, *(pytest.param(it, marks=pytest.mark.full) for it in range(1, 10))])
def test_random_patterns(pair, seed):
    rng = random.Random(seed)
    list_ids(pair, ("".join(rng.choices(PIECES.split(), k=rng.randint(1, 7))) for _ in range(1000)))


def test_patterns_past_the_limits(pair):
    for pattern in ("((a{1,40}){1,40}){1,40}", "(" * 300 + "a" + ")+" * 300):
        joining = request("ConsumerGroupHeartbeat", 1, GroupId=pair.name, MemberId="a", TopicPartitions=[])
        sent = joining.but(RebalanceTimeoutMs=TIMEOUT_MS, SubscribedTopicRegex=pattern)
        pair.errors_apart("pattern-size", sent, kafka="NONE", klamm="INVALID_REGULAR_EXPRESSION")
