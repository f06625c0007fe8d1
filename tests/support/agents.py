"""A small agent written against the real SDK."""

from niadra import Niadra, phone

from tests.support.records import PHONE

BUILD = Niadra.build(prompts={"support": "v1"}, model="model-1")


def sdk_client(key, base_url, **options):
    assert base_url.startswith(("http://127.0.0.1:", "http://localhost:")), "the SDK's default host is public"
    return Niadra(key, base_url=base_url, channel="whatsapp", strict=True, **options)


def converse(client, conversation_id, text="Where is order 1042?"):
    """One conversation of one turn. Returns the turn's id once everything is sent."""

    @client.tool("find_order")
    def find_order(question):
        return {"question": question, "total": 10.0, "order": 107505301260286111}

    @client.tool("notify")
    def notify():
        return None

    with client.conversation(conversation_id, subject=phone(PHONE), agent_id="support") as chat:
        chat.customer(text)
        with chat.turn(build=BUILD) as frame:
            frame.model_call("model-1", tokens_in=1000, tokens_out=40, tokens_cached=900, latency_ms=300)
            find_order(text)
            notify()
            chat.agent("It has shipped.")
    assert client.flush(60)
    return frame.turn_id
