package catalog

import (
	"context"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/aws/arn"
	"github.com/aws/aws-sdk-go-v2/service/s3"
	json "github.com/go-json-experiment/json/v1"

	"ttlarchive/internal/archive"
	"ttlarchive/internal/aws/backoff"
	"ttlarchive/internal/format"
	"ttlarchive/internal/store"
)

// withoutRows matches the keys that the stack's functions write to an archive that has no row.
var withoutRows = regexp.MustCompile(`^(archive\.json|ledger/root\.json|state/[^/]+\.json|` +
	`iceberg/current\.json|iceberg/metadata/[^/]+\.(metadata\.json|avro))$`)

// objectVersion is a version of an object, or a delete marker.
type objectVersion struct {
	key, id      string
	deleteMarker bool
}

// emptyUnusedBucket lets CloudFormation delete the stack's own bucket when the
// stack's creation rolls back. It removes nothing unless the bucket holds only
// what this stack's functions write to an archive without rows.
func (r *Resource) emptyUnusedBucket(ctx context.Context, stack arn.ARN, p Properties) error {
	if !p.OwnBucket {
		return nil
	}
	undoing, err := r.isUndoingCreation(ctx, stack)
	if err != nil {
		return fmt.Errorf("keep %s, since the stack's status is unknown: %w", p.ArchiveURL, err)
	}
	if !undoing {
		return nil
	}
	bucket, _, _ := strings.Cut(strings.TrimPrefix(p.ArchiveURL, "s3://"), "/")
	versions, err := r.unusedVersions(ctx, bucket, stack.String())
	if err != nil {
		return fmt.Errorf("keep %s: %w", p.ArchiveURL, err)
	}
	// Backwards, so that archive.json's current version is the last to go.
	for _, version := range slices.Backward(versions) {
		input := &s3.DeleteObjectInput{Bucket: &bucket, Key: &version.key, VersionId: &version.id}
		if _, err := r.S3.DeleteObject(ctx, input); err != nil {
			return fmt.Errorf("remove %s from the bucket %s: %w", version.key, bucket, err)
		}
	}
	return nil
}

// unusedVersions returns all that the bucket holds, or an error if any of it must be kept.
func (r *Resource) unusedVersions(ctx context.Context, bucket, stack string) ([]objectVersion, error) {
	var versions []objectVersion
	pages := s3.NewListObjectVersionsPaginator(r.S3, &s3.ListObjectVersionsInput{Bucket: &bucket})
	for pages.HasMorePages() {
		page, err := pages.NextPage(ctx)
		if err != nil {
			return nil, fmt.Errorf("list its versions: %w", err)
		}
		for _, version := range versionsIn(page) {
			if err := r.checkUnused(ctx, bucket, stack, version); err != nil {
				return nil, err
			}
			versions = append(versions, version)
		}
	}
	return versions, nil
}

func versionsIn(page *s3.ListObjectVersionsOutput) []objectVersion {
	var versions []objectVersion
	for _, version := range page.Versions {
		versions = append(versions, objectVersion{key: aws.ToString(version.Key), id: aws.ToString(version.VersionId)})
	}
	for _, marker := range page.DeleteMarkers {
		versions = append(versions, objectVersion{
			key: aws.ToString(marker.Key), id: aws.ToString(marker.VersionId), deleteMarker: true,
		})
	}
	return versions
}

// checkUnused accepts this stack's archive.json and the ledger's root. The maintainer's first run may come before
// the deploy fails, so it also accepts the state and the Iceberg table's metadata. Neither holds a row.
func (r *Resource) checkUnused(ctx context.Context, bucket, stack string, version objectVersion) error {
	if !withoutRows.MatchString(version.key) {
		return fmt.Errorf("it holds more than %s", format.ManifestKey)
	}
	if version.key != format.ManifestKey || version.deleteMarker {
		return nil
	}
	object, err := r.getListed(ctx, bucket, version)
	if err != nil {
		return fmt.Errorf("read %s: %w", version.key, err)
	}
	defer object.Body.Close()
	var stored archive.Manifest
	if err := json.NewDecoder(object.Body).Decode(&stored); err != nil {
		return fmt.Errorf("read %s: %w", version.key, err)
	}
	if stored.Stack != stack {
		return fmt.Errorf("a version of %s is not this stack's", version.key)
	}
	return nil
}

// getListed waits out a 404, which S3 may give for an object of a bucket whose versioning is minutes old.
func (r *Resource) getListed(
	ctx context.Context, bucket string, version objectVersion,
) (object *s3.GetObjectOutput, err error) {
	input := &s3.GetObjectInput{Bucket: &bucket, Key: &version.key, VersionId: &version.id}
	start := time.Now()
	for range backoff.Attempts(ctx, backoff.Steady(r.Pause)) {
		object, err = r.S3.GetObject(ctx, input)
		if !store.IsNotFound(err) || time.Since(start) > r.GrantDelay {
			break
		}
	}
	return object, err
}
