package main

import (
	"context"
	"io"
	"strings"

	"github.com/aws/aws-sdk-go-v2/service/s3"
	"github.com/aws/aws-sdk-go-v2/service/s3/types"
)

func (st *stack) s3() *s3.Client {
	return s3.NewFromConfig(st.config, func(o *s3.Options) { o.DisableLogOutputChecksumValidationSkipped = true })
}

// bucket returns the bucket of an output that holds an s3:// URL.
func (st *stack) bucket(output string) string {
	return strings.TrimPrefix(st.outputs[output], "s3://")
}

func (st *stack) listObjects(ctx context.Context, bucket, prefix string) ([]string, error) {
	var keys []string
	pages := s3.NewListObjectsV2Paginator(st.s3(), &s3.ListObjectsV2Input{Bucket: &bucket, Prefix: &prefix})
	for pages.HasMorePages() {
		page, err := pages.NextPage(ctx)
		if err != nil {
			return nil, err
		}
		for _, object := range page.Contents {
			keys = append(keys, *object.Key)
		}
	}
	return keys, nil
}

func (st *stack) readObject(ctx context.Context, bucket, key string) ([]byte, error) {
	reply, err := st.s3().GetObject(ctx, &s3.GetObjectInput{Bucket: &bucket, Key: &key})
	if err != nil {
		return nil, err
	}
	defer func() { _ = reply.Body.Close() }() // It was only read.
	return io.ReadAll(reply.Body)
}

// deleteBucket deletes a bucket with all of its versions and delete markers.
func (st *stack) deleteBucket(ctx context.Context, bucket string) error {
	client := st.s3()
	var versions []types.ObjectIdentifier
	pages := s3.NewListObjectVersionsPaginator(client, &s3.ListObjectVersionsInput{Bucket: &bucket})
	for pages.HasMorePages() {
		page, err := pages.NextPage(ctx)
		if err != nil {
			return err
		}
		for _, version := range page.Versions {
			versions = append(versions, types.ObjectIdentifier{Key: version.Key, VersionId: version.VersionId})
		}
		for _, marker := range page.DeleteMarkers {
			versions = append(versions, types.ObjectIdentifier{Key: marker.Key, VersionId: marker.VersionId})
		}
	}
	for _, version := range versions {
		input := &s3.DeleteObjectInput{Bucket: &bucket, Key: version.Key, VersionId: version.VersionId}
		if _, err := client.DeleteObject(ctx, input); err != nil {
			return err
		}
	}
	_, err := client.DeleteBucket(ctx, &s3.DeleteBucketInput{Bucket: &bucket})
	return err
}
