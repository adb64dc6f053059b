"""OAuth tokens for aiokafka, by the client credentials grant, as librdkafka gets its own."""

import asyncio
import base64
import json
import time
from http.client import HTTPException
from urllib.parse import urlencode
from urllib.request import Request, urlopen

from aiokafka.abc import AbstractTokenProvider
from aiokafka.errors import KafkaConnectionError

from pcompanion.streams.kafka.client.properties import Properties
from pcompanion.streams.kafka.client.tls import trusting

FETCH_SECONDS = 10
USED_SHARE = 0.8  # of a token's life


class OidcTokens(AbstractTokenProvider):
    def __init__(self, properties: Properties) -> None:
        self._options = {name.removeprefix("sasl.oauthbearer."): value for name, value in properties.items()}
        self._context = trusting(properties, "https")
        self._token, self._renew_at = "", 0.0

    async def token(self) -> str:
        if (now := time.monotonic()) >= self._renew_at:
            try:
                self._token, seconds = await asyncio.to_thread(self._fetch)
            except (OSError, HTTPException, ValueError, KeyError) as error:
                raise KafkaConnectionError(f"Cannot get an OAuth token: {error}") from None  # aiokafka retries these
            self._renew_at = now + USED_SHARE * seconds
        return self._token

    def extensions(self) -> dict[str, str]:
        pairs = (pair.partition("=") for pair in self._options.get("extensions", "").split(","))
        return {name.strip(): value.strip() for name, equals, value in pairs if equals}

    def _fetch(self) -> tuple[str, float]:
        options, form = self._options, {"grant_type": "client_credentials"}
        if scope := options.get("scope"):
            form["scope"] = scope
        request = Request(options["token.endpoint.url"], urlencode(form).encode())
        login = base64.b64encode(f"{options['client.id']}:{options['client.secret']}".encode()).decode()
        request.add_unredirected_header("Authorization", f"Basic {login}")
        with urlopen(request, timeout=FETCH_SECONDS, context=self._context) as response:
            answer = json.load(response)
        return answer["access_token"], float(answer.get("expires_in", 0))
