"""Two versions of an invoice extractor. Rules stand in for a model, so no key is needed."""

import json
import re

AMOUNT = r"([$€])([\d,]+(?:\.\d\d)?)"
CURRENCIES = {"$": "USD", "€": "EUR"}


def first_amount(query: str) -> str:
    return extract(query, AMOUNT)


def labelled_total(query: str) -> str:
    return extract(query, rf"(?i)\b(?:total|due)\b\D*?{AMOUNT}")


def extract(text: str, total_pattern: str) -> str:
    number, total = re.search(r"INV-\d+", text), re.search(total_pattern, text)
    invoice = {
        "number": number and number[0],
        "total": total
        and {"amount": float(total[2].replace(",", "")), "currency": CURRENCIES[total[1]]},
    }
    return f"```json\n{json.dumps(invoice)}\n```"  # as models often reply
