package backfill_test

import (
	"testing"
	"time"

	"ttlarchive/internal/backfill"
	"ttlarchive/internal/item"
	"ttlarchive/internal/item/itemtest"
	"ttlarchive/internal/settings"
)

const (
	now = 1_800_000_000
	day = 24 * 60 * 60
)

func aDayAfter(t *testing.T, source string) backfill.Request {
	t.Helper()
	path, err := item.ParsePath(source)
	if err != nil {
		t.Fatal(err)
	}
	return backfill.Request{TTLAttribute: "ttl", Source: path, After: 24 * time.Hour, Now: time.Unix(now, 0)}
}

func stackWith(t *testing.T, text settings.Text) *settings.Settings {
	t.Helper()
	text.TTLAttribute = "ttl"
	parsed, err := settings.Parse(text)
	if err != nil {
		t.Fatal(err)
	}
	return parsed
}

func TestWhatBecomesOfAnItem(t *testing.T) {
	const at, expiry = `"at":{"N":"1790000000"}`, 1790000000 + day
	for _, test := range []struct {
		source, attributes string
		ttl                int64
		outcome            backfill.Outcome
	}{
		{"at", at, expiry, backfill.Updated},
		{"at", `"at":{"S":"2026-09-21T16:13:20+02:00"}`, expiry, backfill.Updated},
		{"m.at", `"m":{"M":{` + at + `}}`, expiry, backfill.Updated},
		{"m.at", `"m":{"S":"{\"at\":1790000000}"}`, expiry, backfill.Updated},
		{"ttl", `"ttl":{"N":"1790000000999"}`, expiry, backfill.Updated},
		{"ttl", `"ttl":{"S":"1790000000"}`, expiry, backfill.Updated},
		{"at", at + `,"ttl":{"NULL":true}`, expiry, backfill.Updated},
		{"at", at + `,"ttl":{"N":"1500000000"}`, expiry, backfill.Updated},
		{"at", `"at":{"S":"2015-01-01"}`, now, backfill.BroughtForward},
		{"at", `"at":{"S":"2022-01-20"}`, now, backfill.BroughtForward}, // it would be ignored within a week
		{"at", at + `,"ttl":{"N":"1700000000.5"}`, 0, backfill.AlreadySet},
		{"at", at + `,"ttl":{"N":"0"}`, 0, backfill.AlreadySet},
		{"at", at + `,"ttl":{"N":"-1"}`, 0, backfill.AlreadySet},
		{"at", at + `,"ttl":{"S":"0"}`, 0, backfill.AlreadySet},
		{"ttl", `"ttl":{"N":"253402300799"}`, 0, backfill.AlreadySet},
		{"at", `"at":{"N":"253402300799"}`, 0, backfill.WithoutSource},
		{"at", `"at":{"N":"0"}`, 0, backfill.WithoutSource},
		{"at", `"at":{"S":"0001-01-01T00:00:00Z"}`, 0, backfill.WithoutSource},
		{"at", `"at":{"S":"20260921"}`, 0, backfill.WithoutSource},
		{"at", `"at":{"S":"soon"}`, 0, backfill.WithoutSource},
		{"other", at, 0, backfill.WithoutSource},
		{"at", at + `,"aws_dbe_foot":{"B":"AQ=="}`, 0, backfill.Signed},
	} {
		request := aDayAfter(t, test.source)
		ttl, outcome := request.Decide(itemtest.Decode(t, "{"+test.attributes+"}").Root())
		if ttl != test.ttl || outcome != test.outcome {
			t.Errorf("%s: got %d and outcome %d, want %d and %d", test.attributes, ttl, outcome, test.ttl, test.outcome)
		}
	}
}

func TestOnlyAnItemThatTheStackKeepsGetsATTL(t *testing.T) {
	image := itemtest.Decode(t, `{"at":{"N":"1790000000"},"Type":{"S":"order"},"Card":{"S":"4111"}}`).Root()
	for _, test := range []struct {
		stack   settings.Text
		partial bool
		want    backfill.Outcome
	}{
		{settings.Text{Only: "Type=order", ExcludeAttributes: "Email"}, false, backfill.Updated},
		{settings.Text{Only: "Type=cart"}, true, backfill.NotArchived},
		{settings.Text{Skip: "Type=order"}, true, backfill.NotArchived},
		{settings.Text{Skip: "ttl=1790086400"}, false, backfill.NotArchived},
		{settings.Text{ExcludeAttributes: "Card"}, false, backfill.NotArchived},
		{settings.Text{ExcludeAttributes: "Card"}, true, backfill.Updated},
	} {
		request := aDayAfter(t, "at")
		request.Stack = stackWith(t, test.stack)
		request.Partial = test.partial
		if _, got := request.Decide(image); got != test.want {
			t.Errorf("%+v: got outcome %d", test, got)
		}
	}
}
