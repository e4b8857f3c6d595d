package store

import (
	"context"
	"errors"
	"iter"
	"strings"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/s3"
	"github.com/aws/aws-sdk-go-v2/service/s3/types"
)

func (s *s3Store) List(ctx context.Context, prefix string) iter.Seq2[Object, error] {
	return func(yield func(Object, error) bool) {
		pages := s3.NewListObjectsV2Paginator(s.client, &s3.ListObjectsV2Input{
			Bucket: &s.bucket, Prefix: new(s.prefix + prefix),
		})
		last := ""
		for pages.HasMorePages() {
			var page *s3.ListObjectsV2Output
			err := withRetries(ctx, func(ctx context.Context, _ func()) (err error) {
				page, err = pages.NextPage(ctx)
				return err
			})
			if err == nil {
				last, err = checkOrder(last, page.Contents)
			}
			if err != nil {
				yield(Object{}, s.explain(listing, prefix, err))
				return
			}
			for _, object := range page.Contents {
				key := aws.ToString(object.Key)
				size := aws.ToInt64(object.Size)
				if size == 0 && strings.HasSuffix(key, "/") {
					continue // A folder made in the S3 console.
				}
				listed := Object{
					Key: strings.TrimPrefix(key, s.prefix), Size: size,
					Tag: aws.ToString(object.ETag), Stored: aws.ToTime(object.LastModified),
				}
				if !yield(listed, nil) {
					return
				}
			}
		}
	}
}

var errOutOfOrder = errors.New("the keys did not come in order, so objects could be missed: " +
	"use a general purpose bucket of S3, or a server that lists keys in byte order")

// checkOrder checks that a page's keys rise from last, and returns the new last.
// It takes a whole page, since a caller may stop at the first key past its range.
func checkOrder(last string, page []types.Object) (string, error) {
	for _, object := range page {
		key := aws.ToString(object.Key)
		if key <= last {
			return "", errOutOfOrder
		}
		last = key
	}
	return last, nil
}
