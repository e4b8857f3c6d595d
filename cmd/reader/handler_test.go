package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"strings"
	"testing"

	"github.com/aws/aws-lambda-go/lambda/messages"

	"ttlarchive/internal/archive/archivetest"
	"ttlarchive/internal/serve"
	"ttlarchive/internal/settings"
	"ttlarchive/internal/store"
	"ttlarchive/internal/store/storetest"
)

const getItem = `{"operation":"GetItem","request":{"TableName":"Orders","Key":{"id":{"S":"a"}}}}`

// handlerOf returns a handler of an archive that has these records.
func handlerOf(t *testing.T, records ...string) *handler {
	t.Helper()
	stored := new(storetest.Memory)
	archivetest.StoreTable(t, stored, "Orders")
	archivetest.Must(t, archivetest.Deliver(t, stored, settings.Text{PartitionKey: "id"}, records...))
	return &handler{
		connect: func(ctx context.Context) (*serve.Handler, error) {
			return serve.New(ctx, serve.Options{Archive: archivetest.Open(t, stored), BatchBytes: itemBytes})
		},
		log: slog.New(slog.DiscardHandler),
	}
}

func errorType(err error) string {
	failure, _ := errors.AsType[messages.InvokeResponse_Error](err)
	return failure.Type
}

func TestErrorsHaveDynamoDBsCodes(t *testing.T) {
	h := handlerOf(t, archivetest.Expiry(1, "a"))
	for payload, want := range map[string]string{
		``:                                      "SerializationException",
		`{"Records":[]}`:                        "SerializationException",
		`{"operation":"GetItem"}`:               "SerializationException",
		`{"operation":"GetItem","request":"a"}`: "SerializationException",
		strings.Replace(getItem, "GetItem", "DeleteItem", 1): "ValidationException",
		strings.Replace(getItem, "Orders", "Other", 1):       "ResourceNotFoundException",
	} {
		if reply, err := h.Invoke(t.Context(), []byte(payload)); reply != nil || errorType(err) != want {
			t.Errorf("%s: got %s and %v, want only a %s", payload, reply, err, want)
		}
	}
}

func TestAFailedStartIsTriedAgain(t *testing.T) {
	h := handlerOf(t, archivetest.Expiry(1, "a"))
	working := h.connect
	h.connect = func(context.Context) (*serve.Handler, error) { return nil, errors.New("S3 is down") }
	if _, err := h.Invoke(t.Context(), []byte(getItem)); errorType(err) != "InternalServerError" {
		t.Errorf("got %v, want an InternalServerError", err)
	}
	h.connect = working
	if reply, err := h.Invoke(t.Context(), []byte(getItem)); err != nil || !strings.Contains(string(reply), `"Item"`) {
		t.Errorf("got %s and %v, want the item", reply, err)
	}
}

func keepFromAWS(t *testing.T) {
	for _, variable := range storetest.Env("http://127.0.0.1:1") {
		name, value, _ := strings.Cut(variable, "=")
		t.Setenv(name, value)
	}
}

func TestAStacksArchiveMustExist(t *testing.T) {
	keepFromAWS(t)
	variables := map[string]string{"ARCHIVE_URL": t.TempDir()}
	_, err := connect(t.Context(), func(name string) string { return variables[name] })
	if !errors.Is(err, serve.ErrArchiveGone) {
		t.Errorf("got %v, want no answers from an archive that is gone", err)
	}
}

func TestSamLocalLeavesTheStacksBucketAndTableAlone(t *testing.T) {
	local := t.TempDir()
	archivetest.Must(t, archivetest.Deliver(t, store.Dir(local), settings.Text{}, archivetest.Expiry(1, "a")))
	archivetest.StoreTable(t, store.Dir(local), "Orders")
	keepFromAWS(t)
	variables := map[string]string{
		"AWS_SAM_LOCAL": "true", "ARCHIVE_URL": "s3://made-up", "LIVE_TABLE": "Orders", "LOCAL_ARCHIVE_URL": local,
	}
	h := &handler{log: slog.New(slog.DiscardHandler), connect: func(ctx context.Context) (*serve.Handler, error) {
		return connect(ctx, func(name string) string { return variables[name] })
	}}
	if reply, err := h.Invoke(t.Context(), []byte(getItem)); err != nil || !strings.Contains(string(reply), `"Item"`) {
		t.Errorf("got %s and %v, want the item of the local archive", reply, err)
	}
}

// A control character counts as one byte in DynamoDB, and takes six in JSON.
func TestRepliesFitLambdasLimit(t *testing.T) {
	const items, lambdaLimit = 7, 6 << 20
	var records, keys []string
	for i := range items {
		key := fmt.Sprintf(`"id":{"S":"a"},"n":{"N":"%d"}`, i)
		text := strings.Repeat(`\u0001`, 340_000)
		records = append(records,
			archivetest.Removal(1, `"Keys":{`+key+`},"OldImage":{`+key+`,"text":{"S":"`+text+`"}}`))
		keys = append(keys, "{"+key+"}")
	}
	h := handlerOf(t, records...)
	type page struct {
		Items            []struct{}
		LastEvaluatedKey json.RawMessage
		Responses        struct{ Orders []struct{} }
		UnprocessedKeys  json.RawMessage
	}
	invoke := func(operation, request string) (p page) {
		reply, err := h.Invoke(t.Context(), fmt.Appendf(nil, `{"operation":%q,"request":{%s}}`, operation, request))
		if err != nil || len(reply) > lambdaLimit {
			t.Fatalf("%s: got %d bytes and %v", operation, len(reply), err)
		}
		archivetest.Must(t, json.Unmarshal(reply, &p))
		return p
	}

	const query = `"TableName":"Orders","KeyConditionExpression":"id = :a","ExpressionAttributeValues":{":a":{"S":"a"}}`
	p := invoke("Query", query)
	queried := len(p.Items)
	for p.LastEvaluatedKey != nil {
		p = invoke("Query", query+`,"ExclusiveStartKey":`+string(p.LastEvaluatedKey))
		queried += len(p.Items)
	}
	got := 0
	all := `{"Orders":{"Keys":[` + strings.Join(keys, ",") + `]}}`
	for left := all; left != "{}"; left = string(p.UnprocessedKeys) {
		p = invoke("BatchGetItem", `"RequestItems":`+left)
		got += len(p.Responses.Orders)
	}
	if queried != items || got != items {
		t.Errorf("Query gave %d items and BatchGetItem %d, want %d", queried, got, items)
	}
}
