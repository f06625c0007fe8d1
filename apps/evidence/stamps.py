"""Reads RFC 3161 time stamps of seals. The offline verifier imports this, so it must not import Django."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import date, datetime, timedelta
from hashlib import sha256
from pathlib import Path
from typing import Literal

from cryptography import x509
from rfc3161_client import TimeStampResponse, VerificationError, VerifierBuilder, decode_timestamp_response

from apps.core.days import start_of

# A day is sealed and stamped within minutes of its end. A stamp that took longer than this is called late.
GRACE = timedelta(hours=1)
# What the libraries raise for an answer that is malformed or not to be trusted.
REFUSALS = (ValueError, VerificationError, x509.InvalidVersion, x509.DuplicateExtension)

# `unchecked` has a stamp, but nobody said which authority to trust.
State = Literal["on_time", "late", "missing", "unchecked", "invalid"]


@dataclass(frozen=True)
class StampCheck:
    state: State
    # These two are set only when a trusted authority vouches for them.
    at: datetime | None = None
    authority: str | None = None

    @property
    def sentence(self) -> str:
        """For commands, which speak English."""
        when = f"{self.at:%Y-%m-%d %H:%M} UTC" if self.at else ""
        return {
            "on_time": f"Stamped on {when} by {self.authority}.",
            "late": f"Stamped LATE, on {when} by {self.authority}. Until then, the key's holder could have rewritten it.",
            "missing": "It has NO time stamp, so only the key's holder vouches for its date.",
            "unchecked": "Its time stamp was NOT checked, because no authority's certificate was given.",
            "invalid": "Its time stamp is not of this seal, or no trusted authority signed it.",
        }[self.state]


def due_by(day: date) -> datetime:
    return start_of(day + timedelta(days=1)) + GRACE


def read_certificates(path: Path) -> list[x509.Certificate]:
    """Authorities publish their roots as PEM or as DER. Raises `OSError` or `ValueError`."""
    data = path.read_bytes()
    if b"-----BEGIN" in data:
        return x509.load_pem_x509_certificates(data)
    return [x509.load_der_x509_certificate(data)]


def check_stamp(
    stamp: bytes | None, statement: str, day: date, roots: Sequence[x509.Certificate]
) -> StampCheck:
    if stamp is None:
        return StampCheck("missing")
    try:
        answer = decode_timestamp_response(stamp)
        if answer.tst_info.message_imprint.message != sha256(statement.encode()).digest():
            return StampCheck("invalid")
        if not roots:
            return StampCheck("unchecked")
        VerifierBuilder(roots=list(roots)).build().verify_message(answer, statement.encode())
        at = answer.tst_info.gen_time
        return StampCheck("late" if at > due_by(day) else "on_time", at, _signer_of(answer))
    except REFUSALS:
        return StampCheck("invalid")


def _signer_of(answer: TimeStampResponse) -> str:
    [signer] = answer.signed_data.signer_infos
    certificates = map(x509.load_der_x509_certificate, answer.signed_data.certificates)
    named = (signer.issuer, signer.serial_number)
    return next(
        one.subject.rfc4514_string() for one in certificates if (one.issuer, one.serial_number) == named
    )
