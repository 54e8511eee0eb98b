"""The verbs on one DynamoDB table that holds many kinds of item."""

from reprieve.dynamodb.backend import DynamoBackend
from reprieve.dynamodb.items import Items, ParentMissing
from reprieve.dynamodb.store import Unfinished

__all__ = ["DynamoBackend", "Items", "ParentMissing", "Unfinished"]
