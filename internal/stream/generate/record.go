package generate

import (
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
	fill     func(w *writer, expiresAt int64)
	sequence int64
	key      []byte
}

func newRecorder(o Options) *recorder {
	r := &recorder{writer: newWriter(o.Seed, o.Profile)}
	r.fill = []func(*writer, int64){session, order, document}[slices.Index(Profiles, o.Profile)]
	r.sequence = 1e11 + r.rand.Int64N(7e11)
	return r
}

// next returns the record of a TTL deletion at the time now, valid until the next call.
func (r *recorder) next(now int64) []byte {
	// DynamoDB deletes most items within hours of their time, and a few after days.
	skew := r.rand.Float64()
	expiresAt := now - 2*minute - int64(skew*skew*skew*(2*day-2*minute))
	r.key = r.appendUUID(r.key[:0])
	r.sequence += r.between(1, 40)

	r.json = r.json[:0]
	r.size = 0
	r.raw(`{"eventID":"`)
	r.json = r.appendHex(r.json, 32)
	r.raw(`","eventName":"REMOVE","eventVersion":"1.1","eventSource":"aws:dynamodb","awsRegion":"us-east-1"`)
	r.raw(`,"dynamodb":{"ApproximateCreationDateTime":`)
	r.json = strconv.AppendInt(r.json, now, 10)
	r.raw(`,"Keys":{`)
	r.name("SessionID").bytes(r.key)
	r.raw(`},"OldImage":{`)
	r.name("SessionID").bytes(r.key)
	r.fill(&r.writer, expiresAt)
	r.name("ExpiresAt").integer(expiresAt)
	r.raw(`}`)
	r.raw(`,"SequenceNumber":"`)
	r.json = strconv.AppendInt(r.json, r.sequence, 10)
	r.raw("0000")
	r.json = strconv.AppendInt(r.json, r.between(1e9, 1e10-1), 10)
	r.raw(`","SizeBytes":`)
	r.json = strconv.AppendInt(r.json, int64(r.size), 10)
	r.raw(`,"StreamViewType":"NEW_AND_OLD_IMAGES"}`)
	r.raw(`,"userIdentity":{"principalId":"dynamodb.amazonaws.com","type":"Service"}}`)
	return r.json
}
