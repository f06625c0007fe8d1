"""Checks a case file or an access review with no database, settings or network. It must not import Django."""

import argparse
import hashlib
import io
import json
import re
import sys
import traceback
import zipfile
from base64 import b64decode
from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from datetime import date
from pathlib import Path
from typing import Any

from cryptography.x509 import Certificate

from apps.core.crypto import merkle
from apps.core.crypto.reference import reference_canonical
from apps.evidence import formats
from apps.evidence.stamps import StampCheck, check_stamp, read_certificates

DESCRIPTION = "Check the signature, seals, time stamps and proofs of a case file or an access review. Needs no database and no network."

Json = dict[str, Any]


@dataclass
class Findings:
    failures: list[str] = field(default_factory=list)
    # By kind of part, how many a daily seal vouches for, and how many only the file's own signature does.
    sealed: Counter[str] = field(default_factory=Counter)
    unsealed: Counter[str] = field(default_factory=Counter)
    # By the day of each seal.
    stamps: dict[str, StampCheck] = field(default_factory=dict)
    # What an access review says. It is None for a case file.
    review: Json | None = None


def verify_file(data: bytes, public_key: str, roots: Sequence[Certificate] = ()) -> Findings:
    """The signature comes first, so nothing that a stranger made is ever unpacked."""
    signed, signature = data[: -formats.SIGNATURE_LENGTH], data[-formats.SIGNATURE_LENGTH :]
    label = next(filter(signed.endswith, (formats.CASE_LABEL, formats.REVIEW_LABEL)), None)
    if not label:
        return Findings(
            [
                "This is not a case file or an access review that this version can check, or its end was changed."
            ]
        )
    if not formats.is_signed(formats.case_message(signed, label), signature.decode("latin-1"), public_key):
        return Findings(["The signature does not match: the file was changed, or another key signed it."])
    with zipfile.ZipFile(io.BytesIO(data)) as archive:
        if label == formats.REVIEW_LABEL:
            return verify_review(json.loads(archive.read("review.json")), archive.read, public_key, roots)
        return verify_case(json.loads(archive.read("case.json")), archive.read, public_key, roots)


def verify_review(
    manifest: Json, read: Callable[[str], bytes], public_key: str, roots: Sequence[Certificate] = ()
) -> Findings:
    check = _CaseCheck(manifest, read)
    check.seals(public_key)
    check.stamps(roots)
    for receipt in manifest["receipts"]:
        check.receipt(receipt)
    check.review(manifest["review"])
    return check.findings


def verify_case(
    case: Json, read: Callable[[str], bytes], public_key: str, roots: Sequence[Certificate] = ()
) -> Findings:
    check = _CaseCheck(case, read)
    check.seals(public_key)
    check.stamps(roots)
    for receipt in case["receipts"]:
        check.receipt(receipt)
    for turn in case["turns"]:
        check.turn(turn)
    for document in case["configuration"]:
        check.document(document)
    for number, message in enumerate(case["messages"], start=1):
        check.message(number, message)
    check.findings.failures += [
        f"{damaged['place']}: the console found it damaged at the export ({damaged['reason']})."
        for damaged in case.get("damaged", [])
    ]
    return check.findings


class _CaseCheck:
    def __init__(self, case: Json, read: Callable[[str], bytes]) -> None:
        self.findings = Findings()
        self._case, self._read = case, read
        self._days: dict[str, Json] = {}
        self._details: dict[tuple[str, str], list[Json]] = defaultdict(list)

    def seals(self, public_key: str) -> None:
        for day, seal in self._case["seals"].items():
            if facts := formats.seal_facts(seal, self._case["chain_id"], day, public_key):
                self._days[day] = facts
            self._require(facts, f"Seal of {day}: this key did not sign it for this space and day.")

    def stamps(self, roots: Sequence[Certificate]) -> None:
        """A case file from 0.2.0 or earlier has no `stamps`."""
        stamps = {day: b64decode(stamp) for day, stamp in self._case.get("stamps", {}).items()}
        for day in self._days:
            statement = self._case["seals"][day]["statement"]
            found = check_stamp(stamps.get(day), statement, date.fromisoformat(day), roots)
            self.findings.stamps[day] = found
            self._require(found.state != "invalid", f"Seal of {day}: {found.sentence}")

    def receipt(self, entry: Json) -> None:
        name = f"Receipt {entry['seq']}"
        hashed = {member: value for member, value in entry.items() if member not in ("hash", "note", "proof")}
        leaf = _hash(hashed)
        self._require(leaf.hex() == entry["hash"], f"{name}: its fields do not give its hash.")
        if entry["note"]:
            matches = _hash(entry["note"]).hex() == entry["note_digest"]
            self._require(matches, f"{name}: its note is not the one that was written.")
        self._details[entry["action"], entry["target"]].append(entry["detail"])
        seal = self._days.get(entry["at"][:10])
        (self.findings.sealed if seal else self.findings.unsealed)["receipts"] += 1
        if seal:
            tree, proof = seal["receipts"], entry["proof"]
            included = proof and _includes(
                tree["tree_root"], tree["count"], proof["position"], leaf, proof["path"]
            )
            self._require(included, f"{name}: it is not in the seal of {seal['day']}.")
            forged = entry["seq"] in seal.get("forged_receipts", [])
            self._require(not forged, f"{name}: the seal of {seal['day']} says that it was forged.")

    def turn(self, entry: Json) -> None:
        name, row = f"Turn {entry['turn_id']}", entry["index"]
        record_bytes = self._read(entry["record"])
        record = json.loads(record_bytes)
        record["blobs"] = {key: blob for key, blob in record["blobs"].items() if key not in entry["withheld"]}
        digests = {key: _digest(value) for key, value in json.loads(self._read(entry["values"])).items()}
        self._require(formats.values_match(record, digests), f"{name}: its values are not its record's.")
        same_turn = record["turn_id"] == entry["turn_id"] == (row or entry)["turn_id"]
        self._require(same_turn, f"{name}: its record or index row is another turn's.")

        seal = self._days.get(row["kept_at"][:10]) if row else None
        whole = seal and not entry["withheld"]
        (self.findings.sealed if whole else self.findings.unsealed)["turns"] += 1
        if seal:
            self._prove(name, seal, "turn", entry["turn_id"], entry, record_bytes if whole else None)

    def message(self, number: int, entry: Json) -> None:
        """A case file from before messages were sealed has no `index` for them."""
        name, row = f"Message {number}", entry.get("index")
        seal = self._days.get(entry["day"]) if row else None
        (self.findings.sealed if seal else self.findings.unsealed)["messages"] += 1
        if row and seal:
            shown = (entry["source_id"], entry["arrived_at"], entry["item"])
            proved = (row["source_id"], row["arrived_at"], json.loads(entry["record"])["item"])
            self._require(shown == proved, f"{name}: it differs from its own record or index row.")
            self._prove(name, seal, "message", row["message_id"], entry, entry["record"].encode())

    def _prove(
        self, name: str, seal: Json, noun: str, row_id: str, entry: Json, record: bytes | None
    ) -> None:
        """Proves a turn's or a message's index row against the seal, and then its record if one is given."""
        tree, proof = seal.get(f"{noun}s"), entry["proof"]
        if not (
            tree
            and proof
            and _includes(
                tree["root"], tree["count"], proof["position"], _hash(entry["index"]), proof["path"]
            )
        ):
            self.findings.failures.append(f"{name}: it is not in the seal of {seal['day']}.")
        elif record is not None:
            leaf = bytes.fromhex(proof["record_digest"])
            included = _includes(
                tree["records_root"], tree["count"], proof["position"], leaf, proof["record_path"]
            )
            history = formats.record_history(
                leaf.hex(), self._details[f"{noun}.rewritten", f"{noun}:{row_id}"]
            )
            self._require(
                included and hashlib.sha256(record).hexdigest() in history,
                f"{name}: its record is not the sealed one, and no receipt explains the change.",
            )

    def document(self, entry: Json) -> None:
        if entry["diff_id"]:
            approved = [
                detail["document"] for detail in self._details["config.applied", f"diff:{entry['diff_id']}"]
            ]
            self._require(
                _digest(entry["document"]) in approved,
                f"Configuration version {entry['version']}: no receipt approves this document.",
            )

    def review(self, review: Json) -> None:
        self.findings.review = review
        sign_offs = self._details["access_review.signed_off", f"access_review:{review['review_id']}"]
        self._require(
            _digest(review) in [detail["digest"] for detail in sign_offs],
            "The review is not the one that its receipt says was signed off.",
        )

    def _require(self, holds: object, failure: str) -> None:
        if not holds:
            self.findings.failures.append(failure)


def _hash(value: Any) -> bytes:
    return hashlib.sha256(reference_canonical(value)).digest()


def _digest(value: Any) -> str:
    return "sha256:" + _hash(value).hex()


def _includes(root: str, count: int, position: int, leaf: bytes, path: list[str]) -> bool:
    return merkle.includes(bytes.fromhex(root), count, position, leaf, [bytes.fromhex(node) for node in path])


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("file", type=Path, metavar="FILE", help="the file, as it was downloaded")
    parser.add_argument(
        "--public-key",
        required=True,
        type=_public_key,
        metavar="KEY",
        help="the console's signing key: 64 hex digits, or a file that holds them",
    )
    parser.add_argument(
        "--tsa-certificates",
        type=_certificates,
        default=[],
        metavar="FILE",
        help="the root certificate of the time-stamping authority, which you got from the authority itself",
    )
    parser.add_argument(
        "--require-stamps",
        action="store_true",
        help="fail unless the file has seals, and that authority stamped each of them on time",
    )


def _certificates(given: str) -> list[Certificate]:
    try:
        return read_certificates(Path(given))
    except (OSError, ValueError):
        raise argparse.ArgumentTypeError("expected a file of certificates, in PEM or DER") from None


def _public_key(given: str) -> str:
    digits = re.compile(r"[0-9a-fA-F]{64}")
    try:
        text = given if digits.fullmatch(given) else Path(given).read_text().strip()
    except (OSError, ValueError):
        text = ""
    if not digits.fullmatch(text):
        raise argparse.ArgumentTypeError("expected 64 hex digits, or a file that holds them")
    return text


def report(
    file: Path, public_key: str, tsa_certificates: Sequence[Certificate] = (), require_stamps: bool = False
) -> int:
    """Prints the verdict. Returns 0 for a file that verifies, 1 for one that fails, 2 for one not checked."""
    try:
        findings = verify_file(file.read_bytes(), public_key, tsa_certificates)
    except OSError as error:
        print(f"Cannot read {file}: {error.strerror}.", file=sys.stderr)
        return 2
    except Exception:
        # Python would exit with 1, which here means that the file is false.
        traceback.print_exc()
        print(f"Could not finish checking {file}.", file=sys.stderr)
        return 2
    stamps = {f"Seal of {day}: {found.sentence}": found.state for day, found in findings.stamps.items()}
    failures = findings.failures
    if require_stamps and not failures:
        unstamped = [line for line, state in stamps.items() if state != "on_time"]
        failures = unstamped if stamps else ["It has no seal, and so no time stamp."]
    if failures:
        print(f"FAILED: {file}", *failures, sep="\n  ")
        return 1
    print(f"Verified: {file} is exactly what the holder of this key exported.")
    if review := findings.review:
        print(f"  access as of {review['at']}: {len(review['entries'])} entries")
        print(f"  signed off by {review['signed_off_by']} at {review['signed_off_at']}")
    for part in ("receipts",) if review else ("turns", "receipts", "messages"):
        print(
            f"  {part}: {findings.sealed[part]} proved by a daily seal, {findings.unsealed[part]} not sealed"
        )
    for line in stamps:
        print(f"  {line}")
    return 0


def main(argv: Sequence[str]) -> int:
    parser = argparse.ArgumentParser(prog="niadra-console verify-case", description=DESCRIPTION)
    add_arguments(parser)
    arguments = parser.parse_args(argv)
    return report(**vars(arguments))
