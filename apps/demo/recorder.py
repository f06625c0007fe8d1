"""Writes an invented conversation down as an agent's SDK would send it."""

from datetime import datetime, timedelta
from random import Random
from typing import Any, Literal
from uuid import UUID

from msgspec.structs import replace

from apps.core.crypto.canonical import canonical, digest_of
from apps.turns.records.details import Detail

Json = dict[str, Any]


def random_id(chance: Random) -> str:
    return str(UUID(int=chance.getrandbits(128), version=4))


class Talk:
    """One conversation. Its clock moves on with every message and call."""

    def __init__(self, chance: Random, at: datetime, channel: str, mode: str, handle: Json) -> None:
        self.chance, self.at, self.channel, self.mode, self.handle = chance, at, channel, mode, handle
        self.id = f"{channel}-{chance.getrandbits(40):010x}"
        self.turns: list[Json] = []
        self.messages: list[Json] = []
        # By turn id: the errors and prompts that the agent's spans would add to its records.
        self.details: dict[str, list[Detail]] = {}

    def hear(self, text: str) -> None:
        self.at += timedelta(seconds=self.chance.randint(8, 70))
        self.write("customer", text)

    def write(self, role: str, text: str) -> str:
        key = random_id(self.chance)
        self.messages.append(
            {
                "type": "event",
                "idempotency_key": key,
                "occurred_at": self.at,
                "channel": self.channel,
                "conversation_id": self.id,
                "handles": [self.handle],
                "speaker": {"role": role},
                "content": {"text": text},
            }
        )
        return key


class TurnRecorder:
    """One turn of a `Talk`."""

    def __init__(
        self, talk: Talk, agent: str, pins: Json, parent: "TurnRecorder | None" = None, **members: Any
    ) -> None:
        self.talk, self.chance = talk, talk.chance
        self.record: Json = {
            "turn_id": random_id(self.chance),
            "conversation_id": talk.id,
            "agent": {"name": agent, "parent_turn_id": parent and parent.record["turn_id"]},
            "started_at": talk.at,
            "content_mode": talk.mode,
            "build": {"pins": pins, "sdk": "niadra-python/0.11.7"},
            "blobs": {},
            **{name: [] for name in ("calls", "flags", "claims", "interactions", "effects", "coordination")},
            **members,
        }
        talk.turns.append(self.record)
        self._spans: list[Detail] = []

    def read_pack(self, etag: str, text: str) -> None:
        self.record["reads"] = [
            {"surface": "pack", "etag": etag, "blob": self._blob({"etag": etag, "text": text})}
        ]

    def think(self, tokens: int, milliseconds: int) -> None:
        sent = round(tokens * self.chance.uniform(0.8, 1.3))
        used = {
            "in": sent,
            "cached": round(sent * self.chance.uniform(0.5, 0.85)),
            "out": self.chance.randint(40, 220),
        }
        self._call("model", self.record["build"]["pins"]["model"], milliseconds, tokens=used)

    def use(
        self, tool: str, arguments: Json, result: Any, milliseconds: int, *, shown: Any = None, **members: Any
    ) -> str:
        """Records a tool call and returns its id. `shown` is the result that the user interface received."""
        key = self._blob(arguments)
        values = {
            "args": key,
            "args_hash": self.record["blobs"][key]["sha256"],
            "result_model": self._blob(result),
        }
        return self._call(
            "tool", tool, milliseconds, **values, result_ui=shown and self._blob(shown), **members
        )

    def trace(self, **members: Any) -> None:
        """Gives the span of the latest call an error or a prompt, and sends this turn's spans with it."""
        self._spans[-1] = replace(self._spans[-1], **members)
        self.talk.details[self.record["turn_id"]] = self._spans

    def flag(self, flag: str, share: float = 1) -> bool:
        """Sets the flag with a probability of `share`, and returns whether it did."""
        if raised := self.chance.random() < share:
            self.record["flags"].append(flag)
        return raised

    def end(self, reply: str = "") -> None:
        self.record["ended_at"] = self.talk.at
        if reply:
            self.record["output"] = {"event_keys": [self.talk.write("ai_agent", reply)]}

    def _call(self, kind: Literal["model", "tool"], name: str, usual_ms: int, **members: Any) -> str:
        latency = round(usual_ms * self.chance.lognormvariate(0, 0.35))
        start = round(self.talk.at.timestamp() * 10**9)
        self._spans.append(Detail(f"{len(self._spans) + 1:016x}", start, start + latency * 10**6, kind, name))
        self.talk.at += timedelta(milliseconds=latency)
        call_id = f"{kind[0]}{len(self.record['calls']) + 1}"
        self.record["calls"].append(
            {"call_id": call_id, "kind": kind, "name": name, "latency_ms": latency, **members}
        )
        return call_id

    def _blob(self, value: Any) -> str:
        data, key = canonical(value), f"b:{len(self.record['blobs']) + 1}"
        blob = self.record["blobs"][key] = {"sha256": digest_of(data), "size": len(data)}
        if self.talk.mode == "stored":
            blob["content"] = value
        elif self.talk.mode == "pointer":
            blob["pointer"] = f"s3://voiceworks-calls/{self.record['turn_id']}/{key[2:]}.json"
        return key
