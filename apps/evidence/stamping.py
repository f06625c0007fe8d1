"""Has each seal stamped by the time-stamping authority, if one is configured. It is sent only the seal's hash."""

import logging

import requests
from asn1crypto import tsp
from django.conf import settings
from django.utils import timezone
from rfc3161_client import HashAlgorithm, TimestampRequestBuilder, VerifierBuilder, decode_timestamp_response
from urllib3.exceptions import HTTPError

from apps.evidence.models import Seal, Stamp, StampOutage
from apps.evidence.selectors import unstamped_seals
from apps.evidence.stamps import REFUSALS

logger = logging.getLogger(__name__)

TIMEOUT_SECONDS = 15
LARGEST_ANSWER = 256 * 1024
# Public authorities limit how often they may be asked, so the job spreads a backlog over its runs.
MOST_A_RUN = 10


class NotStamped(Exception):
    """Its argument says why. That is shown to reviewers, so it never has the address, which may hold a password."""


def stamp_seals(most: int | None = MOST_A_RUN) -> int:
    """Returns how many it stamped. After a failure it stops, and the next run tries again.

    The newest come first, so that a backlog of old days never makes yesterday's stamp late.
    """
    if not settings.TSA_URL:
        return 0
    stamped = 0
    for seal in unstamped_seals().order_by("-day", "id")[:most]:
        try:
            stamp = Stamp(chain_id=seal.chain_id, day=seal.day, answer=_ask_for_stamp(seal))
        except NotStamped as failure:
            logger.warning("The seal of %s could not be stamped: %s", seal.day, failure)
            facts = {"cause": str(failure)[:500], "tried_at": timezone.now()}
            StampOutage.objects.update_or_create(id=1, defaults=facts)
            return stamped
        # Another worker may have been quicker.
        Stamp.objects.bulk_create([stamp], ignore_conflicts=True)
        stamped += 1
    if StampOutage.objects.exists():
        StampOutage.objects.all().delete()
    return stamped


def _ask_for_stamp(seal: Seal) -> bytes:
    statement = seal.statement.encode()
    request = TimestampRequestBuilder().data(statement).hash_algorithm(HashAlgorithm.SHA256).build()
    sent = _post(request.as_bytes())
    try:
        stamp = _in_strict_order(sent)
        answer = decode_timestamp_response(stamp)
    except (*REFUSALS, TypeError, KeyError):
        raise NotStamped("Its answer is not a time stamp. Check NIADRA_TSA_URL.") from None
    try:
        verifier = VerifierBuilder(roots=list(settings.TSA_CERTIFICATES), nonce=request.nonce).build()
        verifier.verify_message(answer, statement)
    except REFUSALS as error:
        raise NotStamped(f"Its stamp does not verify. Check NIADRA_TSA_CERTIFICATES. {error}") from None
    return stamp


def _post(query: bytes) -> bytes:
    headers = {"Content-Type": "application/timestamp-query"}
    try:
        with requests.post(
            settings.TSA_URL,
            query,
            headers=headers,
            timeout=TIMEOUT_SECONDS,
            allow_redirects=False,
            stream=True,
        ) as response:
            if response.status_code != 200:
                raise NotStamped(f"It answered with the HTTP status {response.status_code}.")
            return response.raw.read(LARGEST_ANSWER, decode_content=True)
    except (requests.RequestException, HTTPError) as error:
        raise NotStamped(f"It could not be reached ({type(error).__name__}).") from None


def _in_strict_order(sent: bytes) -> bytes:
    """Sorts the answer's certificates, which its signature does not cover.

    DER wants them sorted, and `rfc3161_client` reads nothing else. OpenSSL and many authorities list them from the
    signer to the root.
    """
    answer = tsp.TimeStampResp.load(sent)
    # A refusal has no token, and asn1crypto would not read the status without one.
    status = tsp.PKIStatusInfo.load(answer.contents)
    if status["status"].native != "granted":
        raise NotStamped(
            f"It refused the request ({status['status'].native}: {status['status_string'].native})."
        )
    signed = answer["time_stamp_token"]["content"]
    signed["certificates"] = sorted(signed["certificates"] or (), key=lambda certificate: certificate.dump())
    return answer.dump()
