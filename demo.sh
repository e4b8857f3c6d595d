#!/bin/sh
# What make demo shows: an item's way from DynamoDB's stream to the archive, and back to an application.
set -eu
build=$1
PATH=$build:$PATH
archive=$build/demo
rm -rf "$archive" "$archive.url"

say() { printf '\n# %s\n' "$1"; }
run() {
  echo "\$ $*"
  "$@"
}

say "The stream reports two deletions. TTL expired sess-2002, and the application deleted sess-2001."
run ttlarchive ingest events/application-delete.json --archive "$archive"

say "The expired item is now a Parquet row. The application's delete was skipped."
run ttlarchive find --archive "$archive"

say "Any DynamoDB client can read it again."
echo "\$ ttlarchive serve --archive $archive"
mkfifo "$archive.url"
ttlarchive serve --archive "$archive" >"$archive.url" &
trap 'kill $!; rm "$archive.url"' EXIT
read -r endpoint <"$archive.url"
echo "$endpoint"

request='{"TableName":"Sessions","Key":{"SessionID":{"S":"sess-2002"}},"ProjectionExpression":"UserID,Device"}'
echo "> GetItem $request"
reply=$(curl --silent --show-error --fail --noproxy '*' "$endpoint" \
  --header 'X-Amz-Target: DynamoDB_20120810.GetItem' --data "$request")
echo "< $reply"
