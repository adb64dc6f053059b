"""librdkafka's security properties, translated for Faust, which connects through aiokafka."""

from faust.auth import Credentials, OAuthCredentials, SASLCredentials, SSLCredentials

from pcompanion.core.errors import UsageError
from pcompanion.core.settings import Settings
from pcompanion.streams.kafka.agents.oidc import OidcTokens
from pcompanion.streams.kafka.client.properties import Properties, properties_of, protocol
from pcompanion.streams.kafka.client.tls import broker_context

PASSWORD_MECHANISMS = "PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512"
OIDC_NEEDS = [f"sasl.oauthbearer.{name}" for name in ("client.id", "client.secret", "token.endpoint.url")]
TRANSLATED = {
    *(
        f"{what}.{form}"
        for what in ("ssl.ca", "ssl.certificate", "ssl.key", "https.ca")
        for form in ("location", "pem")
    ),
    *(f"ssl.{name}" for name in ("key.password", "cipher.suites", "crl.location", "endpoint.identification.algorithm")),
    *(f"sasl.{name}" for name in ("mechanism", "username", "password")),
    *(f"sasl.oauthbearer.{name}" for name in ("method", "scope", "extensions")),
    *OIDC_NEEDS,
    "sasl.oauthbearer.sub.claim.name",  # only names the client in librdkafka's own logs
}
SECURITY = "ssl.", "sasl.", "https.", "enable.sasl.", "plugin."


def faust_credentials(settings: Settings) -> Credentials | None:
    """Raises UsageError rather than connect less safely than librdkafka does. It contacts nobody."""
    properties = properties_of(settings)
    if protocol(properties) == "PLAINTEXT":
        return None
    if protocol(properties) not in ("SSL", "SASL_SSL", "SASL_PLAINTEXT"):
        raise UsageError("The Kafka property security.protocol must be PLAINTEXT, SSL, SASL_SSL or SASL_PLAINTEXT.")
    for name, value in properties.items():
        is_our_grant = (name, value) == ("sasl.oauthbearer.grant.type", "client_credentials")
        if name.startswith(SECURITY) and name not in TRANSLATED and not is_our_grant:
            raise _unusable(f"has nothing like the Kafka property {name}")
    try:
        return _translated(properties)
    except (OSError, ValueError) as error:
        raise _unusable(f"cannot load the certificates or the key, or a password is wrong: {error}") from None


def _translated(properties: Properties) -> Credentials:
    context = broker_context(properties) if protocol(properties).endswith("SSL") else None
    if protocol(properties) == "SSL":
        return SSLCredentials(context)
    mechanism = properties.get("sasl.mechanism")
    if mechanism in PASSWORD_MECHANISMS:
        username, password = _needed(properties, ["sasl.username", "sasl.password"])
        return SASLCredentials(username=username, password=password, mechanism=mechanism, ssl_context=context)
    if mechanism == "OAUTHBEARER" and properties.get("sasl.oauthbearer.method", "").lower() == "oidc":
        _needed(properties, OIDC_NEEDS)
        return OAuthCredentials(oauth_cb=OidcTokens(properties), ssl_context=context)
    raise _unusable(
        f"needs sasl.mechanism to be {', '.join(PASSWORD_MECHANISMS)}, or OAUTHBEARER with sasl.oauthbearer.method=oidc"
    )


def _needed(properties: Properties, names: list[str]) -> list[str]:
    if missing := [name for name in names if not properties.get(name)]:
        raise _unusable(f"needs the Kafka property {missing[0]}")
    return [properties[name] for name in names]


def _unusable(why: str) -> UsageError:
    return UsageError(f"`serve` reads the catalog with Faust, which {why}.")
