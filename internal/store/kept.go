package store

import (
	"context"
	"fmt"
	"iter"
	"slices"
	"strings"
	"time"
)

// KeptPrefix holds what is left of the versions that were destroyed. Nothing but Versions looks there.
const KeptPrefix = "undo/"

// Versions is all that a store still has of deleted objects: its noncurrent versions, and what
// Keep has stored in the place of destroyed ones. Both are listed alike, by VersionKey.
//
// S3 cannot store a version without making it current first. So Keep writes under KeptPrefix,
// where a crash leaves nothing that a reader sees, and puts the original's times in the name.
type Versions struct {
	NoVersions // refuses other writes
	current    Store
}

// VersionsOf returns the Versions of a store.
func VersionsOf(s Store) Versions { return Versions{current: s} }

// keptTimes follows the key of a kept object. It holds when the original was stored and replaced.
const keptTimes = "@%d-%d"

// locate returns where a version really lies.
func (v Versions) locate(versionKey string) (in Store, key string) {
	name, id := SplitVersionKey(versionKey)
	if !strings.HasPrefix(id, "@") {
		return v.current.Noncurrent(), versionKey
	}
	times, id, noncurrent := strings.Cut(id, "/")
	if noncurrent {
		return v.current.Noncurrent(), VersionKey(KeptPrefix+name+times, id)
	}
	return v.current, KeptPrefix + name + times
}

// asVersion is the inverse of locate, for an object under KeptPrefix.
func asVersion(kept Object) (_ Object, isOurs bool) {
	key, id := SplitVersionKey(kept.Key)
	at := strings.LastIndex(key, "@")
	var stored, replaced int64
	if _, err := fmt.Sscanf(key[max(at, 0):], keptTimes, &stored, &replaced); err != nil {
		return Object{}, false
	}
	kept.Key = VersionKey(strings.TrimPrefix(key[:at], KeptPrefix), key[at:])
	if id != "" {
		kept.Key += "/" + id
	}
	kept.Stored = time.UnixMilli(stored)
	kept.Replaced = time.UnixMilli(replaced)
	return kept, true
}

// URL implements Store.
func (v Versions) URL(versionKey string) string {
	in, key := v.locate(versionKey)
	return in.URL(key)
}

// Get implements Store.
func (v Versions) Get(ctx context.Context, versionKey string) ([]byte, Version, error) {
	in, key := v.locate(versionKey)
	return in.Get(ctx, key)
}

// ReadAt implements Store.
func (v Versions) ReadAt(ctx context.Context, versionKey string, p []byte, offset int64) error {
	in, key := v.locate(versionKey)
	return in.ReadAt(ctx, key, p, offset)
}

// List implements Store.
func (v Versions) List(ctx context.Context, prefix string) iter.Seq2[Object, error] {
	return collected(func() ([]Object, error) { return v.listAll(ctx, prefix) })
}

// listAll goes the way that rows move, from a version to a kept object and on to
// that one's version, so that it misses none that moves meanwhile.
func (v Versions) listAll(ctx context.Context, prefix string) ([]Object, error) {
	if _, none := v.current.Noncurrent().(NoVersions); none {
		return nil, nil
	}
	versions, err := Collect(v.current.Noncurrent().List(ctx, prefix))
	if err != nil {
		return nil, err
	}
	versions = slices.DeleteFunc(versions, func(o Object) bool { return strings.HasPrefix(o.Key, KeptPrefix) })
	kept, err := v.listKept(ctx, prefix)
	return append(versions, kept...), err
}

func (v Versions) listKept(ctx context.Context, prefix string) (kept []Object, _ error) {
	for _, in := range []Store{v.current, v.current.Noncurrent()} {
		for object, err := range in.List(ctx, KeptPrefix+prefix) {
			if err != nil {
				return nil, err
			}
			if version, isOurs := asVersion(object); isOurs {
				kept = append(kept, version)
			}
		}
	}
	return kept, nil
}

// Delete destroys versions for good.
func (v Versions) Delete(ctx context.Context, versionKeys ...string) error {
	for _, versionKey := range versionKeys {
		in, key := v.locate(versionKey)
		if err := in.Delete(ctx, key); err != nil {
			return err
		}
		if _, id := SplitVersionKey(key); id != "" {
			continue
		}
		left, err := Collect(in.Noncurrent().List(ctx, key)) // it was current, so the delete has left a version
		if err != nil {
			return err
		}
		for _, version := range left {
			if err := in.Noncurrent().Delete(ctx, version.Key); err != nil {
				return err
			}
		}
	}
	return nil
}

// Keep stores body as a version of key, with the times of the original that it stands in for.
func (v Versions) Keep(ctx context.Context, key string, body Body, original Object) (Object, error) {
	name := key + fmt.Sprintf(keptTimes, original.Stored.UnixMilli(), original.Replaced.UnixMilli())
	if err := v.current.Create(ctx, KeptPrefix+name, body); err != nil {
		return Object{}, err
	}
	// As a version, it ends by the bucket's own rule even if nobody calls ExpireKept.
	if err := v.current.Delete(ctx, KeptPrefix+name); err != nil {
		return Object{}, err
	}
	versions, err := Collect(v.current.Noncurrent().List(ctx, KeptPrefix+name))
	if err == nil && len(versions) == 0 { // versioning is suspended
		versions = []Object{{Key: KeptPrefix + name, Size: body.Size()}}
		err = v.current.Create(ctx, KeptPrefix+name, body)
	}
	if err != nil {
		return Object{}, err
	}
	kept, _ := asVersion(versions[0])
	return kept, nil
}

// ExpireKept destroys what Keep has stored, once a lifecycle rule of so many days would have
// ended the original. S3 rounds that time up to the next midnight.
func (v Versions) ExpireKept(ctx context.Context, days int, now time.Time) error {
	const day = 24 * time.Hour
	kept, err := v.listKept(ctx, "")
	if err != nil {
		return err
	}
	for _, version := range kept {
		if deadline := version.Replaced.Truncate(day).Add(time.Duration(days+1) * day); now.Before(deadline) {
			continue
		}
		if err := v.Delete(ctx, version.Key); err != nil {
			return err
		}
	}
	return nil
}
