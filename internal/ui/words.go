// Package ui is all printing for people: words and sizes, and the one way in which a job reports while it runs.
package ui

import "fmt"

// Count puts a number before a noun, which gets an s unless the number is 1.
func Count[N int | int64](n N, noun string) string {
	if n == 1 {
		return "1 " + noun
	}
	return fmt.Sprintf("%d %ss", n, noun)
}
