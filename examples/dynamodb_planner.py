"""A team planner in one DynamoDB table: delete a resource and a project, and get both back.

It makes a table of its own at the endpoint that AWS_ENDPOINT_URL names, and removes it afterwards.
docs/dynamodb.md says how to start a local one.
"""

import os
import sys
import uuid
from pathlib import Path

import boto3
from boto3.dynamodb.conditions import Key

import reprieve
from reprieve.dynamodb import Items, ParentMissing


def assignment(number, resource, project):
    return {"pk": "TEAM#t1", "sk": f"ASN#2027-01-04#a{number}", "resourceId": resource, "projectId": project}


def tour(table):
    trash = reprieve.Trash(table, config=Path(__file__).with_suffix(".toml"))
    items = Items(trash)

    def show(event):
        found = items.visible(table.query(KeyConditionExpression=Key("pk").eq("TEAM#t1"))["Items"])
        resources = [item for item in found if item["sk"].startswith("RES#")]
        counts = items.child_counts("resource", resources)
        lines = (f"{item['name']} has {sum(count.values())}" for item, count in zip(resources, counts, strict=True))
        print(f"{event}\n    Assignments: {', '.join(lines)}.")

    for sk, name in {"RES#r1": "Aiko", "RES#r2": "Ben", "PRJ#p1": "Apollo", "PRJ#p2": "Borealis"}.items():
        items.put({"pk": "TEAM#t1", "sk": sk, "name": name})
    for number in range(180):
        items.put(assignment(number, "r1" if number < 150 else "r2", "p1" if number % 3 else "p2"))
    show("The team is planned.")

    aiko = trash.delete("resource", "team=t1,id=r1", by="admin", reason="left the team")
    show(f"Deleted {aiko.label}: {aiko.counts}")
    try:
        items.put(assignment(999, "r1", "p1"))
    except ParentMissing as refusal:
        print(f"A new assignment is refused: {refusal}")
    apollo = trash.delete("project", "team=t1,id=p1", by="admin")
    show(f"Deleted {apollo.label}: {apollo.counts}")
    print("In the team's trash:", ", ".join(deletion.label for deletion in trash.deletions(scope="t1")))

    back = trash.restore(aiko.id)
    show(f"Restored {aiko.label}: {back.counts}, while {back.waiting} wait for {apollo.label}")
    show(f"Restored {apollo.label}: {trash.restore(apollo.id).counts}")


def main():
    if not (os.environ.get("AWS_ENDPOINT_URL") or os.environ.get("AWS_ENDPOINT_URL_DYNAMODB")):
        sys.exit("This creates a table, so say where: set AWS_ENDPOINT_URL. See docs/dynamodb.md.")
    table = boto3.resource("dynamodb").create_table(
        TableName=f"planner-{uuid.uuid4().hex[:8]}",
        KeySchema=[{"AttributeName": "pk", "KeyType": "HASH"}, {"AttributeName": "sk", "KeyType": "RANGE"}],
        AttributeDefinitions=[{"AttributeName": name, "AttributeType": "S"} for name in ("pk", "sk")],
        BillingMode="PAY_PER_REQUEST",
    )
    try:
        table.wait_until_exists()
        tour(table)
    finally:
        table.delete()


if __name__ == "__main__":
    main()
