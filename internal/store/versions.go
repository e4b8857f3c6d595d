package store

import (
	"context"
	"errors"
	"fmt"
	"iter"
	"slices"
	"strings"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/s3"
)

// versionSeparator joins a key and a version id, as S3's own URLs do.
const versionSeparator = "?versionId="

// VersionKey is the key of one version of an object in a store's Noncurrent.
func VersionKey(key, versionID string) string { return key + versionSeparator + versionID }

// SplitVersionKey is the inverse of VersionKey. Any other key has no version id.
func SplitVersionKey(versionKey string) (key, versionID string) {
	at := strings.LastIndex(versionKey, versionSeparator)
	if at < 0 {
		return versionKey, ""
	}
	return versionKey[:at], versionKey[at+len(versionSeparator):]
}

var errNoncurrent = errors.New("a noncurrent version cannot be written")

// NoVersions is the Noncurrent of a store that keeps no versions. It is empty.
type NoVersions struct{}

func (NoVersions) Create(context.Context, string, Body) error           { return errNoncurrent }
func (NoVersions) Swap(context.Context, string, []byte, Version) error  { return errNoncurrent }
func (NoVersions) Get(context.Context, string) ([]byte, Version, error) { return nil, "", ErrNotFound }
func (NoVersions) ReadAt(context.Context, string, []byte, int64) error  { return ErrNotFound }
func (NoVersions) Delete(context.Context, ...string) error              { return nil }
func (NoVersions) Noncurrent() Store                                    { return NoVersions{} }
func (NoVersions) URL(key string) string                                { return key }
func (NoVersions) List(context.Context, string) iter.Seq2[Object, error] {
	return func(func(Object, error) bool) {}
}

func (d dir) Noncurrent() Store { return NoVersions{} }

func (s *s3Store) Noncurrent() Store { return s3Versions{current: s} }

// s3Versions is the noncurrent versions in a bucket.
type s3Versions struct {
	NoVersions // refuses writes
	current    *s3Store
}

var (
	listingVersions  = action{"list the versions in", "s3:ListBucketVersions"}
	deletingVersions = action{"delete", "s3:DeleteObjectVersion"}
)

func (v s3Versions) URL(versionKey string) string { return v.current.URL(versionKey) }

// at returns a store that reads one version, and the key to read from it.
func (v s3Versions) at(versionKey string) (*s3Store, string) {
	key, versionID := SplitVersionKey(versionKey)
	pinned := *v.current
	pinned.versionID = &versionID
	return &pinned, key
}

func (v s3Versions) Get(ctx context.Context, versionKey string) ([]byte, Version, error) {
	pinned, key := v.at(versionKey)
	return pinned.Get(ctx, key)
}

func (v s3Versions) ReadAt(ctx context.Context, versionKey string, p []byte, offset int64) error {
	pinned, key := v.at(versionKey)
	return pinned.ReadAt(ctx, key, p, offset)
}

// List reads every page before it yields, because a page cannot begin at a
// version that the caller has deleted.
func (v s3Versions) List(ctx context.Context, prefix string) iter.Seq2[Object, error] {
	return collected(func() ([]Object, error) {
		versions, err := v.listAll(ctx, prefix)
		return versions, v.current.explain(listingVersions, prefix, err)
	})
}

func (v s3Versions) listAll(ctx context.Context, prefix string) ([]Object, error) {
	s := v.current
	input := &s3.ListObjectVersionsInput{Bucket: &s.bucket, Prefix: new(s.prefix + prefix)}
	var versions []Object
	changes := map[string][]time.Time{} // when each key got a version or a delete marker
	for {
		var page *s3.ListObjectVersionsOutput
		err := withRetries(ctx, func(ctx context.Context, _ func()) (err error) {
			page, err = s.client.ListObjectVersions(ctx, input)
			return err
		})
		if err != nil {
			return nil, err
		}
		for _, marker := range page.DeleteMarkers {
			key := s.relative(marker.Key)
			changes[key] = append(changes[key], aws.ToTime(marker.LastModified))
		}
		for _, version := range page.Versions {
			key := s.relative(version.Key)
			changes[key] = append(changes[key], aws.ToTime(version.LastModified))
			// Only an explicit "not latest" counts: a current object must never be listed here.
			if version.IsLatest == nil || *version.IsLatest || aws.ToString(version.VersionId) == "" {
				continue
			}
			versions = append(versions, Object{
				Key: VersionKey(key, *version.VersionId), Size: aws.ToInt64(version.Size),
				Tag: aws.ToString(version.ETag), Stored: aws.ToTime(version.LastModified),
			})
		}
		if !aws.ToBool(page.IsTruncated) {
			dateReplacements(versions, changes)
			orderWithinSeconds(versions)
			return versions, nil
		}
		if err := turnPage(input, page); err != nil {
			return nil, err
		}
	}
}

// dateReplacements gives each version the time of its key's next change. S3's lifecycle rules count from then.
func dateReplacements(versions []Object, changes map[string][]time.Time) {
	for _, times := range changes {
		slices.SortFunc(times, time.Time.Compare)
	}
	for i := range versions {
		version := &versions[i]
		key, _ := SplitVersionKey(version.Key)
		times := changes[key]
		own, _ := slices.BinarySearchFunc(times, version.Stored, time.Time.Compare)
		version.Replaced = times[min(own+1, len(times)-1)]
	}
}

// orderWithinSeconds keeps what only the order of S3's listing tells: it gives a key's newest version first.
func orderWithinSeconds(versions []Object) {
	for i := 1; i < len(versions); i++ {
		later := versions[i-1]
		laterKey, _ := SplitVersionKey(later.Key)
		if key, _ := SplitVersionKey(versions[i].Key); key == laterKey && versions[i].Stored.Equal(later.Stored) {
			versions[i].Overtaken = later.Overtaken + 1
		}
	}
}

var errEndlessListing = errors.New("the server does not say where the next page begins")

// turnPage makes input ask for the next page. Some stand-ins for S3 name none,
// and the SDK's paginator would ask them for the first page for ever.
func turnPage(input *s3.ListObjectVersionsInput, page *s3.ListObjectVersionsOutput) error {
	key := page.NextKeyMarker
	if key == nil && len(page.Versions) > 0 {
		key = page.Versions[len(page.Versions)-1].Key
	}
	sameKey := aws.ToString(key) == aws.ToString(input.KeyMarker)
	if key == nil || sameKey && aws.ToString(page.NextVersionIdMarker) == aws.ToString(input.VersionIdMarker) {
		return errEndlessListing
	}
	input.KeyMarker = key
	input.VersionIdMarker = page.NextVersionIdMarker
	return nil
}

// Delete removes versions for good. It returns a *Problem for one that is protected.
func (v s3Versions) Delete(ctx context.Context, versionKeys ...string) error {
	s := v.current
	for _, versionKey := range versionKeys {
		key, versionID := SplitVersionKey(versionKey)
		if versionID == "" { // S3 would delete the current object
			return s.explain(deletingVersions, versionKey, errBadKey)
		}
		input := &s3.DeleteObjectInput{Bucket: &s.bucket, Key: new(s.prefix + key), VersionId: &versionID}
		err := withRetries(ctx, func(ctx context.Context, _ func()) error {
			_, err := s.client.DeleteObject(ctx, input)
			return err
		})
		code := errorCode(err)
		switch {
		case code == "AccessDenied":
			return &Problem{URL: v.URL(versionKey), Cause: fmt.Errorf(
				"this version could not be deleted: it may be under Object Lock, or these credentials may lack %s",
				deletingVersions.permissions)}
		case err != nil && code != "NoSuchVersion":
			return s.explain(deletingVersions, versionKey, err)
		}
	}
	return nil
}
