"""Holds the fake GitHub's traffic against GitHub's own OpenAPI descriptions."""

import json
import re
from functools import cache

from jsonschema import Draft202012Validator, validators
from jsonschema.exceptions import best_match

# Any route may give these, though the description lists them for only some.
GENERAL_STATUSES = {301, 304, 307, 400, 401, 403, 404, 422, 429}
# GitHub has these too, but the cut-down description leaves them out.
UNDESCRIBED_EVENTS = {"issues-labeled", "issues-unlabeled", "pull-request-review-comment-created"}
UNDESCRIBED_ROUTES = re.compile(r"GET .*/repos/[^/]+/[^/]+/activity")
SLASHED_PARAMETERS = {"ref", "path", "branch", "basehead", "base", "head", "name"}


class Spec:
    def __init__(self, shared_data):
        self.rest = load(shared_data / "github-api" / "rest.json")
        self.webhooks = load(shared_data / "github-api" / "webhooks.json")

    def check(self, github):
        """Fail unless every request, reply and event that the fake GitHub logged is as GitHub describes it."""
        problems = self.problems(github)
        assert not problems, "The traffic departs from GitHub's description:\n" + "\n".join(problems[:20])

    def problems(self, github):
        found = [
            f"{exchange.method} {exchange.path}: {problem}"
            for exchange in list(github.requests)
            for problem in self.exchange_problems(exchange)
        ]
        found += [
            f"event {event.name}.{event.action}: {problem}"
            for event in list(github.events)
            for problem in self.event_problems(event)
        ]
        return list(dict.fromkeys(found))

    def exchange_problems(self, exchange):
        if exchange.status in (500, 501) and not exchange.faulted:
            yield f"the fake GitHub could not answer: {exchange.reply}"
        elif exchange.path != "/api/graphql":
            operation = self.rest.operation(exchange.method, exchange.path)
            if operation is None:
                if not UNDESCRIBED_ROUTES.fullmatch(f"{exchange.method} {exchange.path}"):
                    yield "no such route"
                return
            yield from self.query_problems(operation, exchange.query)
            yield from self.body_problems(operation, exchange.body)
            if not exchange.faulted:
                yield from self.reply_problems(operation, exchange.status, exchange.reply)

    def query_problems(self, operation, query):
        parameters = map(self.rest.resolve, operation.get("parameters", []))
        schemas = {each["name"]: self.rest.resolve(each["schema"]) for each in parameters if each["in"] == "query"}
        for name, text in query.items():
            if name in schemas:
                yield from self.rest.problems(f"query {name}", schemas[name], parse(text, schemas[name]))
            else:
                yield f"unknown query parameter {name}"

    def body_problems(self, operation, body):
        described = operation.get("requestBody")
        if described is None:
            if body:
                yield "the route takes no body"
        elif body is not None or described.get("required"):
            schema = self.rest.resolve(described["content"]["application/json"]["schema"])
            yield from self.rest.problems("body", schema, body)
            if isinstance(body, dict) and "properties" in schema:
                yield from (f"unknown body field {name}" for name in body if name not in schema["properties"])

    def reply_problems(self, operation, status, reply):
        described = operation["responses"].get(str(status))
        if described is None:
            if status not in GENERAL_STATUSES:
                yield f"status {status} is not described"
        elif reply is not None and status != 301:
            content = self.rest.resolve(described).get("content", {})
            if "application/json" in content:
                yield from self.rest.problems(f"reply {status}", content["application/json"]["schema"], reply)
            elif status < 300:
                yield f"reply {status} should be empty"

    def event_problems(self, event):
        name = "-".join(filter(None, (event.name, event.action))).replace("_", "-")
        described = self.webhooks.document["webhooks"].get(name)
        if described:
            schema = described["post"]["requestBody"]["content"]["application/json"]["schema"]
            yield from self.webhooks.problems("payload", schema, event.payload)
        elif name not in UNDESCRIBED_EVENTS:
            yield "no such event"


class Description:
    """One OpenAPI document. It remembers what passed, since the same users and repositories recur everywhere."""

    def __init__(self, document):
        self.document = document
        self.passed = set()
        keywords = {"$ref": self.follow, "properties": self.properties}
        self.validator = validators.extend(Draft202012Validator, keywords)({})
        # Where two templates match, the one with more fixed text is meant.
        templates = sorted(document.get("paths", {}), key=lambda path: -len(re.sub(r"{\w+}", "", path)))
        self.routes = [(pattern_of(template), document["paths"][template]) for template in templates]

    def operation(self, method, path):
        matches = (item for pattern, item in self.routes if method.lower() in item and pattern.fullmatch(path))
        return next(matches, {}).get(method.lower())

    def resolve(self, node):
        while "$ref" in node:
            _, *steps = node["$ref"].split("/")
            node = self.document
            for step in steps:
                node = node[step]
        return node

    def follow(self, validator, reference, instance, schema):
        yield from validator.descend(instance, self.resolve(schema))

    def properties(self, validator, properties, instance, schema):
        if not isinstance(instance, dict):
            return
        for name in instance.keys() & properties.keys():
            key = (id(properties[name]), hash(repr(instance[name])))
            if key not in self.passed:
                errors = list(validator.descend(instance[name], properties[name], path=name))
                if not errors:
                    self.passed.add(key)
                yield from errors

    def problems(self, what, schema, instance):
        for error in self.validator.descend(instance, schema):
            cause = best_match([error])
            yield f"{what} at {cause.json_path}: {cause.message[-200:]}"


@cache
def load(path):
    return Description(json.loads(path.read_text(), object_hook=lambda node: admit_null(either_account(node))))


def either_account(node):
    """The description wants an installation's account to be both a user and an enterprise. It is one or the other."""
    if {"$ref": "#/components/schemas/enterprise"} in node.get("allOf", ()):
        node["anyOf"] = node.pop("allOf")
    return node


def admit_null(node):
    """Turn OpenAPI 3.0's `nullable` into JSON Schema."""
    if node.get("nullable") is not True:
        return node
    if node.keys() & {"allOf", "anyOf", "oneOf", "$ref"}:
        return {"if": {"type": "null"}, "else": node}
    if "type" in node:
        node["type"] = [node["type"], "null"]
    if "enum" in node:
        node["enum"].append(None)
    return node


def pattern_of(template):
    def parameter(match):
        if match[1] == "path":
            return ".*"
        return ".+" if match[1] in SLASHED_PARAMETERS else "[^/]+"

    return re.compile(re.sub(r"{(\w+)}", parameter, template.replace(".", r"\.")))


def parse(text, schema):
    if schema.get("type") == "integer" and text.isdecimal():
        return int(text)
    if schema.get("type") == "boolean":
        return {"true": True, "false": False}.get(text.lower(), text)
    return text
