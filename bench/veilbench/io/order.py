from veilbench.io.recipient_view import secrets_in_order as secrets_in_order
