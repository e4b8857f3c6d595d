package generate

import (
	"math/bits"
	"strings"
	"sync"
)

const commonWords = `the of and to a in is that for it with as was on be by at this have from or not are but had
	they you which one we all were there can an their has been if will would more when who so no out up into do time
	about than only other new some could these two may first then any now such like our over even most made after
	also many before must through back years where much your way well down should because each just those people how
	too little state good very make world still own see work long here get both between life being under never day
	same another know while last might great old year off come since against go came right used take three order
	account report`

// vocabulary is common English, then made-up words that stand for the long tail.
var vocabulary = sync.OnceValue(func() []string {
	onsets := strings.Fields("b c d f g h l m n p r s t v w br ch cl gr pl pr sh st th tr")
	vowels := strings.Fields("a a e e e i i o o u ai ea ou")
	endings := strings.Fields("d l m n r s t ck ed er ing ion ly nd nt st ment é")
	w := newWriter(0, "vocabulary")
	words := strings.Fields(commonWords)
	for len(words) < 1<<14 {
		var word strings.Builder
		for range w.between(1, 3) {
			word.WriteString(pick(&w, onsets) + pick(&w, vowels))
		}
		words = append(words, word.String()+pick(&w, endings))
	}
	return words
})

// skewed returns a number from 1 to n, about as likely as its reciprocal. That
// is Zipf's law, which words and returning users both follow.
func (w *writer) skewed(n int) int {
	for {
		low := 1 << w.rand.IntN(bits.Len(uint(n)))
		if rank := low + w.rand.IntN(low); rank <= n {
			return rank
		}
	}
}

func (w *writer) appendWords(dst []byte, n int) []byte {
	words := vocabulary()
	for i := range n {
		if i > 0 {
			dst = append(dst, ' ')
		}
		dst = append(dst, words[w.skewed(len(words))-1]...)
	}
	return dst
}

var punctuation = []string{", ", ", ", ", ", ". ", ". ", ". ", ". ", "; ", " — ", `.\n\n`}

// appendProse fills dst to about size bytes with clauses, escaped for JSON.
func (w *writer) appendProse(dst []byte, size int) []byte {
	for len(dst) < size {
		quote := ""
		if w.chance(4) {
			quote = `\"`
		}
		dst = append(w.appendWords(append(dst, quote...), int(w.between(3, 16))), quote...)
		dst = append(dst, pick(w, punctuation)...)
	}
	return dst
}
