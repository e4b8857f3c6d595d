package main

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"ttlarchive/internal/format"
)

// The table of the model is the same in every history: a few lives that share keys, days and attributes.

const modelTable = "Orders"

// life is an item, from when it was written until TTL deleted it.
type life struct {
	name, pk, sk, user, kind  string
	written, expires, deleted time.Time
}

func december(day, hour int) time.Time { return time.Date(2026, 12, day, hour, 0, 0, 0, time.UTC) }

var (
	// modelStart is when each history begins. The last life ends only if days pass.
	modelStart = december(10, 12)
	// firstDeletion is the first day on which the table deleted anything.
	firstDeletion = format.Today(december(7, 0))

	lives = []*life{
		{"A", "a#1", "x#1", "u1", "order", december(-30, 0), december(6, 18), december(7, 10)},
		{"B", "a#1", "y#1", "u2", "lock", december(-30, 0), december(7, 9), december(7, 11)},
		{"C", "a#2", "x#1", "u1", "lock", december(-30, 0), december(7, 9), december(7, 11)},
		{"D", "b#1", "x#1", "u2", "order", december(-30, 0), december(7, 9), december(7, 14)},
		{"E", "a#1", "x#1", "u2", "order", december(7, 16), december(8, 9), december(8, 10)},
		{"F", "b#1", "y#1", "u3", "lock", december(-30, 0), december(-10, 9), december(8, 12)},
		{"G", "b#2", "x#1", "u1", "cart", december(-30, 0), december(8, 9), december(8, 15)},
		{"H", "a#1", "x#1", "u1", "order", december(8, 16), december(11, 9), december(11, 10)},
	}
)

// evidence is where the archive learns of a life. The greater is the better.
type evidence int

const (
	fromExport1 evidence = iota // too old to have Email
	fromExport2
	fromExport3
	fromExport4
	fromIncremental
	fromStream
)

var exportTimes = []time.Time{december(5, 12), december(6, 12), december(7, 20), december(9, 12)}

func (e evidence) isFullExport() bool { return e < fromIncremental }

func (e evidence) String() string {
	return []string{"export1", "export2", "export3", "export4", "incremental", "stream"}[e]
}

// sighting is a life as one source shows it. It can become a row.
type sighting struct {
	*life
	from evidence
}

// String is also the value of the item's attribute Seen, so that a row shows which sighting it is.
func (s sighting) String() string { return s.name + "-by-" + s.from.String() }

func (s sighting) day() format.Day { return format.Today(s.time()) }

func (s sighting) time() time.Time {
	if s.from.isFullExport() {
		return s.expires
	}
	return s.deleted
}

// parts is a set of what a row can lose.
type parts uint8

const (
	partRow parts = 1 << iota // the row itself, with the attributes that no history excludes
	partNote
	partEmail

	allParts = partRow | partNote | partEmail
)

var excludable = map[string]parts{"Note": partNote, "Email": partEmail}

func (p parts) String() string {
	var names []string
	for i, name := range []string{"the row", "Note", "Email"} {
		if p&(1<<i) != 0 {
			names = append(names, name)
		}
	}
	return strings.Join(names, ", ")
}

func (s sighting) parts() parts {
	if s.from == fromExport1 {
		return allParts &^ partEmail
	}
	return allParts
}

func (l *life) email() string { return l.user + "@example.com" }

// texts returns the item's attributes but for the TTL.
func (s sighting) texts(with parts) map[string]string {
	texts := map[string]string{
		"PK": s.pk, "SK": s.sk, "User": s.user, "Kind": s.kind, "Seen": s.String(),
		"Note": "note of " + s.name, "Email": s.email(),
	}
	for name, part := range excludable {
		if with&s.parts()&part == 0 {
			delete(texts, name)
		}
	}
	return texts
}

func (s sighting) image() string {
	members := []string{fmt.Sprintf(`"ExpiresAt":{"N":"%d"}`, s.expires.Unix())}
	for name, text := range s.texts(allParts) {
		members = append(members, fmt.Sprintf(`%q:{"S":%q}`, name, text))
	}
	slices.Sort(members)
	return "{" + strings.Join(members, ",") + "}"
}

func (l *life) keys() string { return fmt.Sprintf(`{"PK":{"S":%q},"SK":{"S":%q}}`, l.pk, l.sk) }

// text is the sighting as its source writes it.
func (s sighting) text() string {
	switch {
	case s.from.isFullExport():
		return `{"Item":` + s.image() + "}\n"
	case s.from == fromIncremental:
		return fmt.Sprintf(`{"Metadata":{"WriteTimestampMicros":{"N":"%d"}},"Keys":%s,"OldImage":%s}`+"\n",
			s.deleted.UnixMicro(), s.keys(), s.image())
	}
	return fmt.Sprintf(`{"eventID":"event-%s","eventName":"REMOVE",`+
		`"userIdentity":{"type":"Service","principalId":"dynamodb.amazonaws.com"},`+
		`"dynamodb":{"ApproximateCreationDateTime":%d,"SequenceNumber":"%d","Keys":%s,"OldImage":%s}}`,
		s.name, s.deleted.Unix(), 100+slices.Index(lives, s.life), s.keys(), s.image())
}

// sightingsOf returns what a source shows of the lives that pass a test.
func sightingsOf(from evidence, passes func(*life) bool) (found []sighting) {
	for _, l := range lives {
		if passes(l) {
			found = append(found, sighting{l, from})
		}
	}
	return found
}

func textsOf(batch []sighting) (texts []string) {
	for _, s := range batch {
		texts = append(texts, s.text())
	}
	return texts
}

func namesOf(batch []sighting) (names string) {
	for _, s := range batch {
		names += s.name
	}
	return names
}
