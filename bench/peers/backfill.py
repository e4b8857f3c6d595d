"""The usual script that backfills a TTL: a thread for each segment of a scan, and a conditional update for each item."""

import sys
from concurrent.futures import ThreadPoolExecutor

import boto3
from botocore.config import Config

SEGMENTS = 32
table, after = sys.argv[1], int(sys.argv[2])
client = boto3.client("dynamodb", config=Config(max_pool_connections=SEGMENTS))


def backfill(segment):
    for page in client.get_paginator("scan").paginate(TableName=table, Segment=segment, TotalSegments=SEGMENTS):
        for item in page["Items"]:
            if "ttl" in item:
                continue
            try:
                client.update_item(
                    TableName=table,
                    Key={"PK": item["PK"]},
                    UpdateExpression="SET #ttl = :ttl",
                    ConditionExpression="CreatedAt = :created AND attribute_not_exists(#ttl)",
                    ExpressionAttributeNames={"#ttl": "ttl"},
                    ExpressionAttributeValues={
                        ":created": item["CreatedAt"],
                        ":ttl": {"N": str(int(item["CreatedAt"]["N"]) + after)},
                    },
                )
            except client.exceptions.ConditionalCheckFailedException:
                pass


with ThreadPoolExecutor(SEGMENTS) as pool:
    list(pool.map(backfill, range(SEGMENTS)))
