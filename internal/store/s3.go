package store

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"iter"
	"net/http"
	"slices"
	"strings"

	"github.com/aws/aws-sdk-go-v2/aws"
	awshttp "github.com/aws/aws-sdk-go-v2/aws/transport/http"
	"github.com/aws/aws-sdk-go-v2/service/s3"
	"github.com/aws/aws-sdk-go-v2/service/s3/types"
	"github.com/aws/smithy-go"
)

// S3 returns the store whose objects lie in bucket below the folder prefix,
// which may be empty. It does its own retrying, in place of the client's.
func S3(client *s3.Client, bucket, prefix string) Store {
	if prefix != "" {
		prefix = strings.TrimSuffix(prefix, "/") + "/"
	}
	return &s3Store{bucket: bucket, prefix: prefix, client: s3.New(client.Options(), func(o *s3.Options) {
		o.Retryer = aws.NopRetryer{}
		o.RetryMaxAttempts = 0
		o.DisableLogOutputChecksumValidationSkipped = true // No ranged read has a checksum.
	})}
}

// maxIdleConnections is how many requests a job keeps in flight. The SDK keeps only
// 10 idle connections to a host, so the other requests would each need a new TLS handshake.
const maxIdleConnections = 64

// NewS3Client returns a client for jobs that send many requests at once. If the
// configuration names another endpoint, the client puts the bucket in the path,
// since such a server rarely has a host name for each bucket.
func NewS3Client(config aws.Config) *s3.Client {
	return s3.NewFromConfig(config, func(o *s3.Options) {
		o.UsePathStyle = o.BaseEndpoint != nil
		if client, ok := o.HTTPClient.(*awshttp.BuildableClient); ok {
			o.HTTPClient = client.WithTransportOptions(func(transport *http.Transport) {
				transport.MaxIdleConnsPerHost = maxIdleConnections
			})
		}
	})
}

type s3Store struct {
	client         *s3.Client
	bucket, prefix string
	versionID      *string // of the version that reads go to, or nil for the current one
	putOnly        bool
}

// PutOnly returns s for a writer that S3 does not allow to read. Its Create
// makes one request, and trusts an object that exists already.
func PutOnly(s Store) Store {
	inS3, ok := s.(*s3Store)
	if !ok {
		return s
	}
	putOnly := *inS3
	putOnly.putOnly = true
	return &putOnly
}

func (s *s3Store) URL(key string) string {
	return strings.TrimSuffix("s3://"+s.bucket+"/"+s.prefix+key, "/")
}

func (s *s3Store) Create(ctx context.Context, key string, body Body) error {
	err := s.put(ctx, key, body, ifVersion(""))
	if errorCode(err) != "PreconditionFailed" {
		return s.explain(writing, key, err)
	}
	if s.putOnly {
		return nil
	}
	return s.repair(ctx, key, body)
}

// repair writes body again, unless the object can be read and holds exactly that.
func (s *s3Store) repair(ctx context.Context, key string, body Body) error {
	same := false
	err := s.get(ctx, key, nil, func(object *s3.GetObjectOutput, stored io.Reader) (err error) {
		same, err = sameContent(stored, aws.ToInt64(object.ContentLength), body)
		return err
	})
	switch {
	case errors.Is(err, ErrNotFound):
		err = s.put(ctx, key, body, ifVersion(""))
		if errorCode(err) == "PreconditionFailed" {
			return nil // Another writer has only just stored it.
		}
		return s.explain(writing, key, err)
	case err != nil && !errors.Is(err, ErrUnreadable):
		return s.explain(reading, key, err)
	case same:
		return nil
	}
	// This needs no condition: any other writer of this key can only be writing the same content.
	return s.explain(writing, key, s.put(ctx, key, body, condition{}))
}

func (s *s3Store) Swap(ctx context.Context, key string, data []byte, old Version) error {
	err := s.put(ctx, key, bytes.NewReader(data), ifVersion(old))
	if code := errorCode(err); code == "PreconditionFailed" || code == "NoSuchKey" {
		err = ErrChanged
	}
	return s.explain(writing, key, err)
}

// A condition limits a write. The zero value does not.
type condition struct{ ifMatch, ifNoneMatch *string }

// ifVersion requires the object to be at version old, or absent when old is empty.
func ifVersion(old Version) condition {
	if old == "" {
		return condition{ifNoneMatch: new("*")}
	}
	return condition{ifMatch: new(string(old))}
}

func (s *s3Store) put(ctx context.Context, key string, body Body, when condition) error {
	if !validKey(key) {
		return errBadKey
	}
	return withRetries(ctx, func(ctx context.Context, progress func()) error {
		input := &s3.PutObjectInput{
			Bucket:        &s.bucket,
			Key:           new(s.prefix + key),
			Body:          watchedReadSeeker(io.NewSectionReader(body, 0, body.Size()), progress),
			ContentLength: new(body.Size()),
			IfMatch:       when.ifMatch,
			IfNoneMatch:   when.ifNoneMatch,
		}
		_, err := s.client.PutObject(ctx, input)
		return err
	})
}

func (s *s3Store) Get(ctx context.Context, key string) ([]byte, Version, error) {
	var data bytes.Buffer
	var version Version
	err := s.get(ctx, key, nil, func(object *s3.GetObjectOutput, body io.Reader) error {
		version = Version(aws.ToString(object.ETag))
		data.Reset()
		data.Grow(int(max(aws.ToInt64(object.ContentLength), 0)) + bytes.MinRead)
		_, err := data.ReadFrom(body)
		return err
	})
	if err != nil {
		return nil, "", s.explain(reading, key, err)
	}
	return data.Bytes(), version, nil
}

func (s *s3Store) ReadAt(ctx context.Context, key string, p []byte, offset int64) error {
	if offset < 0 { // S3 would ignore such a range and send the object's start.
		return s.explain(reading, key, errors.New("negative offset"))
	}
	if len(p) == 0 {
		return nil
	}
	span := fmt.Sprintf("bytes=%d-%d", offset, offset+int64(len(p))-1)
	err := s.get(ctx, key, &span, func(object *s3.GetObjectOutput, body io.Reader) error {
		if aws.ToInt64(object.ContentLength) != int64(len(p)) {
			return errPastEnd
		}
		_, err := io.ReadFull(body, p)
		return err
	})
	return s.explain(reading, key, err)
}

// get passes the object, or a byte range of it, to read. It calls read again if the body breaks off.
func (s *s3Store) get(
	ctx context.Context, key string, span *string, read func(*s3.GetObjectOutput, io.Reader) error,
) error {
	if !addressable(key) {
		return fmt.Errorf("%w: %w", ErrUnreadable, errBadKey)
	}
	return withRetries(ctx, func(ctx context.Context, progress func()) error {
		object, err := s.client.GetObject(ctx, &s3.GetObjectInput{
			Bucket: &s.bucket, Key: new(s.prefix + key), Range: span, VersionId: s.versionID,
		})
		switch {
		case IsNotFound(err):
			return ErrNotFound
		case errorCode(err) == "InvalidRange":
			return errPastEnd
		case refusesObject(err):
			return fmt.Errorf("%w: %w", ErrUnreadable, err)
		case err != nil:
			return err
		}
		defer object.Body.Close()
		if err = read(object, watchedReader{object.Body, progress}); err != nil && !errors.Is(err, errPastEnd) {
			return fmt.Errorf("%w: %w", errBrokenBody, err)
		}
		return err
	})
}

// refusesObject reports whether a failed read may be down to that one object:
// its storage class, a policy on its key, or the KMS key that encrypted it.
func refusesObject(err error) bool {
	switch errorCode(err) {
	case "InvalidObjectState", "AccessDenied",
		"KMS.DisabledException", "KMS.KMSInvalidStateException", "KMS.NotFoundException":
		return true
	}
	return false
}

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

// maxDeleteKeys is the most that one DeleteObjects request may name.
const maxDeleteKeys = 1000

func (s *s3Store) Delete(ctx context.Context, keys ...string) error {
	var failures []error
	var objects []types.ObjectIdentifier
	for _, key := range keys {
		if addressable(key) {
			objects = append(objects, types.ObjectIdentifier{Key: new(s.prefix + key)})
		} else {
			failures = append(failures, s.explain(deleting, key, errBadKey))
		}
	}
	for chunk := range slices.Chunk(objects, maxDeleteKeys) {
		refused, err := s.deleteObjects(ctx, chunk)
		if err != nil {
			return s.explain(deleting, s.relative(chunk[0].Key), err)
		}
		for _, refusal := range refused {
			cause := &smithy.GenericAPIError{Code: aws.ToString(refusal.Code), Message: aws.ToString(refusal.Message)}
			failures = append(failures, s.explain(deleting, s.relative(refusal.Key), cause))
		}
	}
	return notDeleted(failures)
}

// deleteObjects deletes up to maxDeleteKeys objects or versions, and returns
// those that S3 would not delete. Its error is the failure of a whole request.
func (s *s3Store) deleteObjects(ctx context.Context, objects []types.ObjectIdentifier) ([]types.Error, error) {
	var denied, failed []types.Error
	err := withRetries(ctx, func(ctx context.Context, _ func()) error {
		request := &types.Delete{Objects: objects, Quiet: new(true)}
		reply, err := s.client.DeleteObjects(ctx, &s3.DeleteObjectsInput{Bucket: &s.bucket, Delete: request})
		if err != nil {
			return err
		}
		// S3 answers 200 even when it has deleted nothing.
		objects = nil
		failed = nil
		for _, failure := range reply.Errors {
			switch aws.ToString(failure.Code) {
			case "NoSuchKey", "NoSuchVersion":
			case "AccessDenied":
				denied = append(denied, failure)
			default:
				failed = append(failed, failure)
				objects = append(objects, types.ObjectIdentifier{Key: failure.Key, VersionId: failure.VersionId})
			}
		}
		if len(failed) > 0 {
			return errKeysFailed
		}
		return nil
	})
	if errors.Is(err, errKeysFailed) && ctx.Err() == nil {
		err = nil // The attempts are used up, and failed names the keys.
	}
	return append(denied, failed...), err
}

// relative turns a key of the bucket into one of the store.
func (s *s3Store) relative(key *string) string {
	return strings.TrimPrefix(aws.ToString(key), s.prefix)
}

// notDeleted is the error of a Delete, given that of each key that failed.
func notDeleted(failures []error) error {
	switch len(failures) {
	case 0:
		return nil
	case 1:
		return failures[0]
	}
	return fmt.Errorf("%d objects were not deleted; the first: %w", len(failures), failures[0])
}

// An action is what a request does, and what IAM must allow for it.
type action struct{ verb, permissions string }

var (
	writing  = action{"write", "s3:PutObject (and kms:GenerateDataKey, if the bucket has a KMS key)"}
	reading  = action{"read", "s3:GetObject and s3:ListBucket (and kms:Decrypt, if the bucket has a KMS key)"}
	listing  = action{"list", "s3:ListBucket"}
	deleting = action{"delete", "s3:DeleteObject"}
)

// explain adds the place to err and, where one is known, the next step.
func (s *s3Store) explain(a action, key string, err error) error {
	if err == nil {
		return nil
	}
	var advice string
	switch errorCode(err) {
	case "AccessDenied":
		advice = "access denied; check that these credentials are allowed " + a.permissions + ": "
	case "InvalidObjectState":
		advice = "it is in Glacier or an archive tier; bring it back with aws s3api restore-object, and try again: "
	case "NoSuchBucket":
		advice = "the bucket " + s.bucket + " does not exist; check its name, or create it: "
	case "PermanentRedirect", "AuthorizationHeaderMalformed":
		advice = "the bucket seems to be in another Region; set AWS_REGION to the bucket's: "
	}
	return &operationError{verb: a.verb, url: s.URL(key), cause: fmt.Errorf("%s%w", advice, err)}
}

// IsDenied reports whether err is S3's refusal of a request for want of a right.
func IsDenied(err error) bool { return errorCode(err) == "AccessDenied" }

// IsNotFound reports whether err is S3's 404 for an object or a version.
func IsNotFound(err error) bool {
	return errorCode(err) == "NoSuchKey" || errorCode(err) == "NoSuchVersion"
}

// errorCode is S3's name for err, or empty if err is not an answer from S3.
func errorCode(err error) string {
	if apiErr, ok := errors.AsType[smithy.APIError](err); ok {
		return apiErr.ErrorCode()
	}
	return ""
}
