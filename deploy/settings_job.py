#!/usr/bin/env python3
"""Pulls, previews or proposes a space's settings from files. It needs only Python: see docs/settings-as-code.md."""

import argparse
import json
import os
import sys
from pathlib import Path
from typing import Any
from urllib.error import HTTPError
from urllib.request import Request, urlopen


class Refused(Exception):
    pass


def call(path: str, body: object = None) -> Any:
    data = None if body is None else json.dumps(body).encode()
    request = Request(address(f"/v1{path}"), data, {"Content-Type": "application/json"})
    # A redirect must not carry the token to another host.
    request.add_unredirected_header("Authorization", f"Bearer {os.environ['NIADRA_CONSOLE_TOKEN'].strip()}")
    try:
        with urlopen(request, timeout=120) as answer:
            return json.load(answer)
    except HTTPError as error:
        is_ours = error.headers.get_content_type() == "application/problem+json"
        raise Refused(json.load(error)["detail"] if is_ours else error) from None


def address(path: str) -> str:
    return os.environ["NIADRA_CONSOLE_URL"].strip().rstrip("/") + path


def draft_of(file: Path) -> dict[str, Any]:
    space_id = call(f"/config/{file.stem}")["space_id"]
    return {"space_id": space_id, "type": file.stem, "document": json.loads(file.read_bytes())}


def pull(file: Path) -> None:
    text = json.dumps(call(f"/config/{file.stem}")["document"], indent=2, ensure_ascii=False)
    file.parent.mkdir(parents=True, exist_ok=True)
    file.write_text(f"{text}\n", encoding="utf-8")


def preview(file: Path) -> None:
    found = call("/config/preview", draft_of(file))
    print(f"## {file}\n")
    if not found["changes"]:
        print("Already in force.\n")
        return
    for change in found["changes"]:
        why = f" (sensitive: {change['sensitive_because']})" if change["sensitive_because"] else ""
        print(f"- {change['subject']}: from {change['before']} to {change['after']}{why}")
    print(f"\nIf it is approved:\n\n```json\n{json.dumps(found['consequences'], indent=2)}\n```\n")
    print(f"Who can approve: {', '.join(one['email'] for one in found['approvers']) or 'nobody yet'}\n")


def propose(file: Path, reason: str) -> None:
    diff = call("/config/diffs", draft_of(file) | {"reason": reason})
    if diff["status"] == "unchanged":
        print(f"{file}: already in force")
        return
    slug = call(f"/spaces/{diff['space_id']}")["slug"]
    page = address(f"/s/{slug}/diffs/{diff['diff_id']}/")
    print(f"{file}: waits for approval at {page}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("act", choices=["pull", "preview", "propose"])
    parser.add_argument(
        "files", nargs="+", type=Path, help="each named after its document, as recording.json"
    )
    parser.add_argument("--reason", help="why the change is proposed")
    options = parser.parse_args()
    if not (os.environ.get("NIADRA_CONSOLE_URL") and os.environ.get("NIADRA_CONSOLE_TOKEN")):
        parser.error("set NIADRA_CONSOLE_URL and NIADRA_CONSOLE_TOKEN")
    if options.act == "propose" and not options.reason:
        parser.error("propose needs --reason")

    passes = {
        "pull": [pull],
        "preview": [preview],
        "propose": [
            lambda file: call("/config/preview", draft_of(file)),
            lambda file: propose(file, options.reason),
        ],
    }
    for act in passes[options.act]:
        for file in options.files:
            try:
                act(file)
            except (Refused, OSError, ValueError) as error:
                sys.exit(f"{file}: {error}")


if __name__ == "__main__":
    main()
