"""The conversation that every producer holds, and the tools of its agent."""

MODEL = "gpt-4.1"
CONVERSATION = "conversation-1"
CUSTOMER = "customer@example.com"
INSTRUCTIONS = "You are the support agent of a shop."
BILLING_INSTRUCTIONS = "You are the billing specialist."
BILLING_QUESTION = "INTERNAL: check this account for a double charge"
BILLING_ANSWER = "Invoice INV-77 was charged once."
POLICY = "Damaged items are refundable within 30 days."
REFUND_ERROR = "the payments gateway answered 503"

# For each of the customer's messages: the tools that the model asks for, one at a time, and then its answer.
SCRIPT = {
    "Where is my order A-1042?": (
        [("lookup_order", {"order_id": "A-1042"})],
        "Order A-1042 was delivered on Monday.",
    ),
    "It arrived broken, I want my money back.": (
        [("search_policy", {"query": "damaged item"}), ("issue_refund", {"order_id": "A-1042"})],
        "I have refunded $59.90.",
    ),
    "Was my invoice charged twice?": (
        [("ask_billing", {"question": BILLING_QUESTION})],
        "Billing confirms that you were charged once.",
    ),
    "Thanks, bye": ([], "You are welcome, goodbye!"),
}
QUESTIONS = list(SCRIPT)
# Its answer is streamed.
LAST_QUESTION = QUESTIONS[-1]


def lookup_order(order_id: str) -> str:
    """Look an order up."""
    return f"Order {order_id}: delivered."


def search_policy(query: str) -> str:
    """Search the shop's policies."""
    return POLICY


def issue_refund(order_id: str) -> str:
    """Refund an order."""
    raise RuntimeError(REFUND_ERROR)
