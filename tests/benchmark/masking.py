"""Measures masking against release 0.2.0: what each finds, what each damages, and the CPU time of intake.

    python -m tests.benchmark.masking

It needs the repository's history, from which it takes that release's rules.
"""

import importlib
import io
import json
import os
import statistics
import subprocess
import sys
import tarfile
import tempfile
import time
from contextlib import ExitStack
from datetime import UTC, datetime
from pathlib import Path
from pydoc_data.topics import topics
from random import Random
from types import SimpleNamespace
from unittest.mock import patch

import django

from apps.core import masking
from tests.support import masking_corpus as corpus

RELEASE = "14909ba"
ROUNDS = 20

# The rules were not tuned to anything from here on. These shapes come from the same public rule sets.
UNLISTED_KEYS = [
    *[
        "pul-<h40>",
        "pnu_<b36>",
        "pscale_tkn_<u43>",
        "shippo_live_<h40>",
        "figd_<u40>",
        "sl.<u140>",
        "phx_<b43>",
    ],
    *["CCIPAT_<b22>_<h40>", "key-<h32>", "fo1_<u43>", "duffel_live_<u43>", "EZAK<b54>", "rdme_<l70>"],
]
NAMED_PLACES = [
    "SERVICE_TOKEN={}",
    '{{"service": "billing", "apiToken": "{}"}}',
    "curl -H 'Authorization: Bearer {}' https://example.com",
    "headers={{'X-Auth-Key': '{}'}}",
    "AuthError: invalid token '{}'",
    "a chave da API é {} , pode testar?",
    "client = Client(token='{}')",
    "<auth><sessionToken>{}</sessionToken></auth>",
    "vendor:\n  token: {}\n  region: eu",
    "usa essa chave aqui {}",
]
OTHER_PLACES = [
    "<td>{}</td>",
    "id,value\n7,{}\n",
    "\x1b[31mERROR\x1b[0m rejected ({})",
    "redirect=%2Fcb%3Fk%3D{}%26a%3D1",
    "認証に失敗しました：{}です",
    "[link](https://example.com/#{})",
    "**{}**",
    "git clone https://{}@example.com/a.git",
]
OTHER_CARD_SENTENCES = [
    "usa esse aqui {} venc 05/30",
    "{}, expires 09/28, John",
    "quiero pagar con la {}",
    "anota aí {} validade 0329",
    "número {}\nvencimiento: 02/30",
    "debita do {} por favor",
    "{} - 07/31 - ANA SOUZA",
    "try this one instead: {}",
]


def released_masking(folder):
    archive = subprocess.run(
        ["git", "archive", f"{RELEASE}:apps/core/masking"], capture_output=True, check=True
    ).stdout
    package = Path(folder, "released_masking")
    with tarfile.open(fileobj=io.BytesIO(archive)) as files:
        files.extractall(package, filter="data")
    for module in package.glob("*.py"):
        module.write_text(module.read_text().replace("apps.core.masking", package.name))
    sys.path.append(folder)
    return importlib.import_module(package.name)


def outside_prose():
    """Python's reference, and Django's Portuguese and Spanish messages and source lines."""
    yield from (paragraph for topic in topics.values() for paragraph in topic.split("\n\n"))
    root = Path(django.__file__).parent
    for language in "pt_BR", "es":
        for catalogue in sorted(root.rglob(f"{language}/LC_MESSAGES/*.po")):
            yield from (
                line[8:-1] for line in catalogue.read_text().splitlines() if line.startswith('msgstr "')
            )
    for module in sorted(root.glob("[ctu]*/*.py")):
        yield from module.read_text().splitlines()


def report_accuracy(versions):
    chance = Random(2)

    def many(samples, *arguments):
        return [sample for _ in range(ROUNDS) for sample in samples(chance, *arguments)]

    secrets = {
        "Listed shapes": many(corpus.keys_in_places),
        "Headers, names, URLs, connection strings and PEM": many(corpus.secrets_in_context),
        "Cards with no card word": many(corpus.cards_in_sentences),
        "Untuned: listed shapes in other places": many(corpus.keys_in_places, corpus.KEYS, OTHER_PLACES),
        "Untuned: unlisted shapes, named": many(corpus.keys_in_places, UNLISTED_KEYS, NAMED_PLACES),
        "Untuned: unlisted shapes, bare": many(corpus.keys_in_places, UNLISTED_KEYS),
        "Untuned: cards in other sentences": many(corpus.cards_in_sentences, OTHER_CARD_SENTENCES),
    }
    for name, samples in secrets.items():
        found = [
            sum(corpus.is_withheld(secret, rules.mask_value(text, {})) for text, secret in samples)
            for rules in versions
        ]
        print(f"{name}: {len(samples)} secrets, withheld", *(f"{one / len(samples):.1%}" for one in found))

    harmless = {
        "Ordinary ids": many(corpus.ordinary_texts),
        "Files of 256 KiB": [
            encode(chance.randbytes(2**18)) for encode in corpus.ENCODINGS.values() for _ in range(10)
        ],
        "Untuned: prose and code": sorted({text for text in outside_prose() if text.strip()}),
    }
    for name, texts in harmless.items():
        changed = [sum(rules.mask_value(text, {}) != text for text in texts) for rules in versions]
        print(f"{name}: {len(texts)} texts, changed", *changed)


def report_cpu(released):
    """Today's intake runs with each set of rules in turn, so that both meet the same load on the machine."""
    os.environ.setdefault("DJANGO_SETTINGS_MODULE", "tests.settings")
    django.setup()
    from apps.turns.ingest.redaction import redact
    from apps.turns.records.validation import checked_record
    from tests.benchmark.workload import make_turns

    source, now = SimpleNamespace(name="Benchmark", content_mode="stored"), datetime.now(UTC)
    users = [
        (module, function)
        for name, module in sys.modules.items()
        for function in ("mask_text", "mask_value", "prescan")
        if name.startswith("apps.") and not name.startswith("apps.core.masking") and hasattr(module, function)
    ]

    def seconds(rules, bodies):
        with ExitStack() as patches:
            for module, function in users:
                patches.enter_context(patch.object(module, function, getattr(rules, function)))
            start = time.process_time()
            for body in bodies:
                redact(checked_record(source, body, now))
            return time.process_time() - start

    for size, count in ("tiny", 300), ("usual", 200), ("25kb", 50), ("1mb", 2):
        bodies = [json.dumps(turn, ensure_ascii=False).encode() for turn in make_turns(count, size)]
        ratios = []
        for _ in range(ROUNDS):
            # Each goes first once, so that neither gains from a cache that the other warmed.
            new, old, old_again, new_again = (
                seconds(rules, bodies) for rules in (masking, released, released, masking)
            )
            ratios.append((new + new_again) / (old + old_again))
        print(f"Checking and masking {size} turns: {statistics.median(ratios):.3f} of the release's CPU time")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        released = released_masking(folder)
        if "--cpu" not in sys.argv:
            print("Each line gives 0.2.0 first, then today's rules.")
            report_accuracy([released, masking])
        report_cpu(released)
