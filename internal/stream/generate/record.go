package generate

import (
	"fmt"
	"slices"
	"strconv"
)

// Lengths of time, in the epoch seconds that DynamoDB uses.
const (
	minute = 60
	hour   = 60 * minute
	day    = 24 * hour
)

// A recorder writes the records of one stream.
type recorder struct {
	writer
	mixed    bool
	fill     func(w *writer, expiresAt int64)
	source   string // The eventSourceARN member, if any.
	sequence int64
	key      []byte
}

func newRecorder(o Options) *recorder {
	r := &recorder{writer: newWriter(o.Seed, o.Profile), mixed: o.Mixed}
	r.fill = []func(*writer, int64){session, order, document}[slices.Index(Profiles, o.Profile)]
	r.sequence = 1e11 + r.rand.Int64N(7e11)
	if o.Table != "" {
		r.source = fmt.Sprintf(
			`,"eventSourceARN":"arn:aws:dynamodb:us-east-1:123456789012:table/%s/stream/2026-01-01T00:00:00.000"`,
			o.Table)
	}
	return r
}

// A change is one kind of stream record.
type change struct {
	eventName          string
	newImage, oldImage bool
	expired            bool
}

var (
	expiry = change{eventName: "REMOVE", oldImage: true, expired: true}
	// Repeats set the odds.
	mixedChanges = append(slices.Repeat([]change{expiry}, 7),
		change{eventName: "INSERT", newImage: true},
		change{eventName: "MODIFY", newImage: true, oldImage: true},
		change{eventName: "REMOVE", oldImage: true},
	)
)

// next returns the record of a change at the time now, valid until the next call.
func (r *recorder) next(now int64) []byte {
	c := expiry
	if r.mixed {
		c = pick(&r.writer, mixedChanges)
	}
	// DynamoDB deletes most items within hours of their time, and a few after days.
	skew := r.rand.Float64()
	expiresAt := now - 2*minute - int64(skew*skew*skew*(2*day-2*minute))
	if !c.expired {
		expiresAt = now + r.between(10*minute, hour)
	}
	r.key = r.appendUUID(r.key[:0])
	r.sequence += r.between(1, 40)

	r.json = r.json[:0]
	r.size = 0
	r.raw(`{"eventID":"`)
	r.json = r.appendHex(r.json, 32)
	r.raw(`","eventName":"`, c.eventName, `","eventVersion":"1.1","eventSource":"aws:dynamodb","awsRegion":"us-east-1"`)
	r.raw(`,"dynamodb":{"ApproximateCreationDateTime":`)
	r.json = strconv.AppendInt(r.json, now, 10)
	r.raw(`,"Keys":{`)
	r.name("SessionID").bytes(r.key)
	r.raw(`}`)
	if c.newImage && c.oldImage { // An update that extends the item's life.
		before := *r.state
		r.image("NewImage", expiresAt+minute*5)
		*r.state = before
	} else if c.newImage {
		r.image("NewImage", expiresAt)
	}
	if c.oldImage {
		r.image("OldImage", expiresAt)
	}
	r.raw(`,"SequenceNumber":"`)
	r.json = strconv.AppendInt(r.json, r.sequence, 10)
	r.raw("0000")
	r.json = strconv.AppendInt(r.json, r.between(1e9, 1e10-1), 10)
	r.raw(`","SizeBytes":`)
	r.json = strconv.AppendInt(r.json, int64(r.size), 10)
	r.raw(`,"StreamViewType":"NEW_AND_OLD_IMAGES"}`)
	if c.expired {
		r.raw(`,"userIdentity":{"principalId":"dynamodb.amazonaws.com","type":"Service"}`)
	}
	r.raw(r.source, `}`)
	return r.json
}

func (r *recorder) image(member string, expiresAt int64) {
	r.raw(`,"`, member, `":{`)
	r.name("SessionID").bytes(r.key)
	r.fill(&r.writer, expiresAt)
	r.name("ExpiresAt").integer(expiresAt)
	r.raw(`}`)
}
