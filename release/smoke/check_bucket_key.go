package main

import (
	"context"
	"errors"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/s3"
)

var bucketKeyCheck = check{
	name:    "bucket-key",
	claim:   "The archiver's role can put files in a bucket that has a customer managed key and a Bucket Key.",
	creates: "a product stack with its table, and a KMS key, which stays disabled for 7 days until KMS deletes it",
	minutes: 15,
	cents:   5,
	run:     checkBucketKey,
}

func checkBucketKey(ctx context.Context, s *session) error {
	key, err := s.createFixture(ctx, s.config.Region, "key")
	if err != nil {
		return err
	}
	keyARN := key.outputs["KeyArn"]
	st, err := s.deploy(ctx, s.config.Region, "KmsKeyArn="+keyARN)
	if err != nil {
		return err
	}
	// The first PUT has S3 make a Bucket Key, and the second may find it.
	const batches, records = 2, 100
	for seed := 1; seed <= batches; seed++ {
		event, err := s.generate(ctx, records, seed, time.Now(), 1)
		if err != nil {
			return err
		}
		err = st.invokeArchiver(ctx, event)
		if errors.Is(err, errArchiver) {
			return contradiction(err.Error())
		}
		if err != nil {
			return err
		}
	}

	bucket := st.bucket("ArchiveUrl")
	files, err := st.listObjects(ctx, bucket, "data/")
	if err != nil {
		return err
	}
	for _, file := range files {
		head, err := st.s3().HeadObject(ctx, &s3.HeadObjectInput{Bucket: &bucket, Key: &file})
		if err != nil {
			return err
		}
		usedKey, usedBucketKey := aws.ToString(head.SSEKMSKeyId), aws.ToBool(head.BucketKeyEnabled)
		saw("%s has the encryption %q, the key %q, and Bucket Key %t",
			file, head.ServerSideEncryption, usedKey, usedBucketKey)
		if usedKey != keyARN || !usedBucketKey {
			return contradictionf("%s is not encrypted with a Bucket Key of %s", file, keyARN)
		}
	}
	rows, err := s.find(ctx, st.flags()...)
	if err != nil {
		return err
	}
	saw("find reads %d rows", len(rows))
	if len(rows) != batches*records {
		return contradictionf("find reads %d of the %d rows that the archiver took", len(rows), batches*records)
	}
	return nil
}
