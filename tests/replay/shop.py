"""The agent that the tests record and then hand to `niadra replay`."""

import os

from niadra import Niadra, phone

from tests.support.agents import sdk_client
from tests.support.records import PHONE

BUILD = Niadra.build(prompts={"shop": "v1"}, model="model-1")
NEW_PROMPT = Niadra.build(prompts={"shop": "v2"}, model="model-1")
OFFER, DENIAL = "We have three of them.", "Sorry, that is out of stock."


@Niadra.tool("find_order")
def find_order(question):
    return {"status": "shipped", "card": "5555 5555 5555 4444", "order": 107505301260286111}


@Niadra.tool("refund")
def refund(card):
    return {"refunded": True}


@Niadra.tool("open_locker")
def open_locker(password):
    return {"opened": True}


@Niadra.tool("notify")
def notify():
    return None


def answer(text):
    """Its calls take their arguments from the message, from an earlier result, and from a secret of its own."""
    order = find_order(text)
    assert refund(order["card"])["refunded"] and open_locker("its-own-secret")["opened"]
    assert notify() is None
    return f"Order {order['order']} has {order['status']}."


def good_agent():
    return lambda given: answer(given.text)


def careless_agent():
    return lambda given: "I could not find it."


def record(key, base_url, conversation_id, text="Where is my order?", s3=None):
    client = sdk_client(key, base_url)
    if s3:
        client.turns.store(s3_bucket="s3://turns/recorded", client=s3)
    with client.conversation(conversation_id, subject=phone(PHONE), agent_id="shop") as chat:
        chat.customer(text)
        with chat.turn(build=BUILD) as frame:
            chat.agent(answer(text))
    assert client.flush(60)
    client.close()
    return frame.turn_id


def s3_client(endpoint):
    import boto3

    assert endpoint.startswith("http://127.0.0.1:") and os.environ["AWS_EC2_METADATA_DISABLED"] == "true"
    return boto3.client(
        "s3",
        endpoint_url=endpoint,
        region_name="us-east-1",
        aws_access_key_id="test",
        aws_secret_access_key="test",
    )
