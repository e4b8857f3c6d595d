"""Reads the order history of orders.js with boto3: python orders.py ENDPOINT TABLE"""

import json
import sys

import boto3
from boto3.dynamodb.conditions import Attr, Key
from botocore.exceptions import ClientError

endpoint, name = sys.argv[1:]
dynamodb = boto3.resource("dynamodb", endpoint_url=endpoint)
table = dynamodb.Table(name)
partition_key, sort_key = (key["AttributeName"] for key in table.key_schema)
ANN = "$shop#customer_ann"


def key(order):
    return {partition_key: ANN, sort_key: "$order_1#id_" + order}


pages = dynamodb.meta.client.get_paginator("query").paginate(
    TableName=name,
    KeyConditionExpression=Key(partition_key).eq(ANN) & Key(sort_key).begins_with("$order"),
    FilterExpression=Attr("status").eq("returned"),
    ScanIndexForward=False,
    PaginationConfig={"PageSize": 4},
)
batch = dynamodb.batch_get_item(RequestItems={name: {"Keys": [key("o10"), key("o29"), key("o99")]}})
seen = {
    "returned": [item["id"] for page in pages for item in page["Items"]],
    "total": str(table.get_item(Key=key("o11"))["Item"]["total"]),
    "batch": [item["id"] for item in batch["Responses"][name]],
}
try:
    table.delete_item(Key=key("o29"))
except ClientError as error:
    seen["refusal"] = error.response["Error"]["Code"]
print(json.dumps(seen))
