// Package filter says why an item was removed, and whether it is kept.
//
// In doubt it keeps: what is dropped here is gone for good.
package filter

import (
	"ttlarchive/internal/format"
	"ttlarchive/internal/item"
	"ttlarchive/internal/query"
	"ttlarchive/internal/settings"
	"ttlarchive/internal/stream"
)

// OfRecord returns what a stream record shows of its item.
func OfRecord(record *stream.Record) query.Known {
	return query.Known{
		Keys:     record.Keys.Root(),
		Image:    record.OldImage.Root(),
		Excluded: record.Excluded,
		Damaged:  record.Fault != "",
	}
}

// ExpiresAt returns the item's TTL. DynamoDB accepts only a Number of seconds.
func ExpiresAt(s *settings.Settings, known query.Known) item.Time {
	value, _ := known.At(s.TTLAttribute)
	if value.Type() != item.N {
		return item.NoTime
	}
	if t, ok := item.WholeSeconds(value.Text()); ok {
		return t
	}
	n, _ := value.Number()
	return n.Epoch(item.Seconds)
}

// ExpiryOf is ExpiresAt for a record. An imported item may have come through a program that made text of its
// numbers, or from a table that never expired it, so its TTL may also be whatever a timestamp column takes.
func ExpiryOf(s *settings.Settings, record *stream.Record) item.Time {
	known := OfRecord(record)
	if at := ExpiresAt(s, known); at != item.NoTime || !record.Imported {
		return at
	}
	value, _ := known.At(s.TTLAttribute)
	if value.Type() != item.S {
		return format.CastTime(value)
	}
	n, isNumber := item.ParseNumber(value.Text())
	if !isNumber {
		return format.CastTime(value)
	}
	// Seconds come first, as for a Number: the last second of the year 9999 stands for "never", and not for 1978.
	if at := n.Epoch(item.Seconds); at != item.NoTime {
		return at
	}
	return format.CastEpoch(n)
}

// Why returns the reason for a removal, and whether the settings archive removals with that reason.
func Why(s *settings.Settings, record *stream.Record, known query.Known) (reason format.Reason, wanted bool) {
	if record.Imported {
		return format.ReasonImported, true
	}
	switch record.Actor {
	case stream.TTLService, stream.UnknownActor:
		return format.ReasonTTL, true
	case stream.Nobody:
		if hadExpired(s, record, known) {
			return format.ReasonTTLInferred, s.Deletes != settings.DeletesTTL
		}
	case stream.Other:
	}
	return format.ReasonApplication, s.Deletes == settings.DeletesAll
}

func hadExpired(s *settings.Settings, record *stream.Record, known query.Known) bool {
	expiresAt := ExpiresAt(s, known)
	if expiresAt != item.NoTime && record.Time != item.NoTime {
		return expiresAt/1000 <= record.Time/1000 // the stream rounds its times down to seconds
	}
	// Without both times, assume that the item expired if its TTL may be hidden: the record is damaged,
	// or the attribute was excluded on the way into quarantine.
	return known.Damaged || s.TTLAttribute.WithinAny(known.Excluded)
}
