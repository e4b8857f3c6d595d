package generate

import (
	"strconv"
	"time"
)

var (
	userAgents = []struct{ before, after string }{ // Around the browser's version.
		{
			"Mozilla/5.0 (Windows NT 10.0; Win64; x64) AppleWebKit/537.36 (KHTML, like Gecko) Chrome/",
			".0.0.0 Safari/537.36",
		},
		{
			"Mozilla/5.0 (Macintosh; Intel Mac OS X 10_15_7) AppleWebKit/537.36 (KHTML, like Gecko) Chrome/",
			".0.0.0 Safari/537.36",
		},
		{
			"Mozilla/5.0 (Linux; Android 10; K) AppleWebKit/537.36 (KHTML, like Gecko) Chrome/",
			".0.0.0 Mobile Safari/537.36",
		},
		{
			"Mozilla/5.0 (iPhone; CPU iPhone OS 18_6 like Mac OS X) AppleWebKit/605.1.15 (KHTML, like Gecko) CriOS/",
			".0 Mobile/15E148 Safari/604.1",
		},
		{"Mozilla/5.0 (X11; Linux x86_64; rv:140.0) Gecko/20100101 Firefox/", ".0"},
	}
	places = []struct{ city, country, currency string }{
		{"Seattle", "US", "USD"}, {"Austin", "US", "USD"}, {"Chicago", "US", "USD"}, {"Montréal", "CA", "CAD"},
		{"Leeds", "GB", "GBP"}, {"München", "DE", "EUR"}, {"Lyon", "FR", "EUR"}, {"Kraków", "PL", "PLN"},
		{"São Paulo", "BR", "BRL"}, {"Perth", "AU", "AUD"}, {"Pune", "IN", "INR"}, {"上海", "CN", "CNY"},
	}
	statuses = []string{"created", "paid", "picked", "packed", "shipped", "in_transit", "delivered"}
	tags     = []string{
		"gift", "express", "fragile", "first-order", "loyalty", "promo", "wholesale", "mobile", "review",
	}
	depots   = []string{"3", "12", "17", "28", "41", "105", "230", "311"}
	colours  = []string{"black", "white", "navy", "red", "olive", "grey", "sand"}
	payments = []string{"card", "card", "card", "wallet", "transfer", "invoice"}
)

// session adds three to six flat attributes to the key and the TTL.
func session(w *writer, expiresAt int64) {
	w.name("UserID").user()
	w.name("CreatedAt").integer(expiresAt - w.between(hour, day))
	agent := pick(w, userAgents)
	w.name("UserAgent").built(append(w.appendNumber(w.build(agent.before), 128, 146), agent.after...))
	if w.chance(90) {
		address := w.appendNumber(w.build(""), 1, 223)
		for range 3 {
			address = w.appendNumber(append(address, '.'), 0, 255)
		}
		w.name("IPAddress").built(address)
	}
	if w.chance(80) {
		w.name("CsrfToken").built(w.appendHex(w.build(""), 48))
	}
	if w.chance(70) {
		w.name("Authenticated").boolean(w.chance(60))
	}
}

// order adds nested maps, lists, sets and decimals that add up.
func order(w *writer, expiresAt int64) {
	created := expiresAt - 30*day - w.between(0, hour)
	place := pick(w, places)
	w.name("UserID").user()
	w.name("CreatedAt").integer(created)
	w.name("order").object(func() {
		w.name("id").built(w.appendNumber(w.build("ORD-"), 1e9, 1e10-1))
		w.name("currency").string(place.currency)
		var subtotal int64
		w.name("lines").objects(int(w.between(2, 12)), func(int) { subtotal += w.orderLine() })
		tax := subtotal * w.between(5, 23) / 100
		w.name("subtotal").money(subtotal)
		w.name("tax").money(tax)
		w.name("total").money(subtotal + tax)
	})
	w.name("shipping").object(func() {
		w.name("street").built(w.appendWords(append(w.appendNumber(w.build(""), 1, 999), ' '), 2))
		w.name("city").string(place.city)
		w.name("postcode").built(w.appendNumber(w.build(""), 10_000, 99_999))
		w.name("country").string(place.country)
		w.name("tracking").built(w.appendHex(w.build("1Z"), 16))
		w.name("depots").set("NS", depots)
	})
	w.name("payment").object(func() {
		w.name("method").string(pick(w, payments))
		w.name("reference").built(w.appendUUID(w.build("")))
		w.name("signature").noise(32)
		w.name("captured").boolean(w.chance(95))
	})
	at := created
	w.name("history").objects(int(w.between(2, int64(len(statuses)))), func(i int) {
		w.name("status").string(statuses[i])
		w.name("at").built(time.Unix(at, 0).UTC().AppendFormat(w.build(""), time.RFC3339))
		at += w.between(minute, day)
	})
	w.name("tags").set("SS", tags)
	w.name("note")
	if w.chance(50) {
		w.built(w.appendProse(w.build(""), int(w.between(40, 400))))
	} else {
		w.null()
	}
}

// orderLine writes one product's attributes, and returns their cost in cents.
func (w *writer) orderLine() int64 {
	quantity := w.between(1, 4)
	price := w.between(99, 24_999)
	w.name("sku").built(w.appendNumber(w.build("SKU-"), 100_000, 999_999))
	w.name("title").built(w.appendWords(w.build(""), int(w.between(4, 12))))
	w.name("quantity").integer(quantity)
	w.name("unitPrice").money(price)
	w.name("giftWrap").boolean(w.chance(10))
	w.name("options").object(func() {
		w.name("colour").string(pick(w, colours))
		w.name("size").integer(w.between(34, 48))
		w.name("weightGrams").integer(w.between(20, 9000))
	})
	return quantity * price
}

// document adds 50 to 350 KB, of which half or more is prose.
func document(w *writer, expiresAt int64) {
	size := int(w.between(52_000, 349_000))
	attached := size * int(w.between(10, 50)) / 100
	w.name("UserID").user()
	w.name("CreatedAt").integer(expiresAt - w.between(day, 7*day))
	w.name("Title").built(w.appendWords(w.build(""), 6))
	w.name("Revision").integer(w.between(1, 40))
	w.name("Body").built(w.appendProse(w.build(""), size-attached))
	w.name("Attachment").noise(attached)
}

// user writes one of U001 to U99999. The low ones come back most often.
func (w *writer) user() {
	id := w.skewed(99_999)
	name := w.build("U")
	for width := 100; width > id; width /= 10 {
		name = append(name, '0')
	}
	w.built(strconv.AppendInt(name, int64(id), 10))
}
