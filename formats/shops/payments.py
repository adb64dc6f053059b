"""Payment states as purchase and refund events, whose result does not depend on the order of arrival.

A refund with a quantity undoes only purchases of that many units or fewer. A pending purchase has `PENDING_QUANTITY`,
which is below every real quantity, and a failed payment is a refund of `PENDING_QUANTITY`. It undoes the pending copy
of a purchase and never the paid one. Session, order and user are the same in all states, so the copies count once.
"""

import polars as pl

PENDING_QUANTITY = 1e-9

# Patterns of a whole status, valid in Python's `re` and in Polars. WooCommerce stores its statuses with a prefix.
PENDING_PATTERN = (
    r"(?i)^(wc-)?((payment[ _-]?)?pending|(pending|awaiting)[ _-]?payment|payment[ _-]?review|on[ _-]?hold|unpaid"
    r"|authori[sz]ed|(zahlung )?ausstehend|en attente( de paiement)?|pendiente( de pago)?|(pagamento )?pendente"
    r"|in attesa( di pagamento)?|in afwachting( van betaling)?)$"
)
FAILED_PATTERN = (
    r"(?i)^(wc-)?((payment[ _-]?)?(failed|declined|expired)"
    r"|fehlgeschlagen|[eé]chou[eé]e?|fallido|falhado|fallito|mislukt)$"
)
PAID_PATTERN = r"(?i)^(wc-)?(paid|captured|completed?|bezahlt|pay[eé]e?|pagado|pago|pagato|betaald)$"


def apply_payment_states(events: pl.DataFrame) -> pl.DataFrame:
    """Set `PENDING_QUANTITY` on checked events: on purchases with `is_pending`, and on refunds with `has_failed`."""
    is_sale = (pl.col("event") == "purchase") & (pl.col("quantity").fill_null(1) > 0)
    is_unpaid = pl.col("has_failed") | (pl.col("is_pending") & is_sale)
    return events.with_columns(quantity=pl.when(is_unpaid).then(PENDING_QUANTITY).otherwise("quantity"))
