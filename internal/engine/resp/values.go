package resp

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"math/big"
	"regexp"
	"strconv"
	"strings"
)

// ReadItems returns the text of a scalar, or of each scalar in a list.
func ReadItems(raw []byte) (items []string, isList bool, err error) {
	var value any
	decoder := json.NewDecoder(bytes.NewReader(raw))
	decoder.UseNumber()
	if len(raw) > 0 && decoder.Decode(&value) != nil {
		return nil, false, errors.New("is not valid JSON")
	}
	values, isList := value.([]any)
	if !isList {
		values = []any{value}
	}
	for _, value := range values {
		item, err := readScalar(value)
		if err != nil {
			return nil, false, err
		}
		items = append(items, item)
	}
	return items, isList, nil
}

// pastedQuotes come along when a value is copied from a config file.
var pastedQuotes = regexp.MustCompile(`^"([^"\\]*)"$|^'([^'\\]*)'$`)

func readScalar(value any) (string, error) {
	switch value := value.(type) {
	case nil:
		return "", errors.New(`has no value; remove it, or write "" for an empty one`)
	case bool:
		// YAML reads yes, no, on and off as booleans.
		if value {
			return "yes", nil
		}
		return "no", nil
	case json.Number:
		return readNumber(value)
	case string:
		if strings.ContainsRune(value, 0) {
			return "", errors.New("must not hold a NUL character")
		}
		return pastedQuotes.ReplaceAllString(strings.TrimSpace(value), "$1$2"), nil
	}
	return "", errors.New("must be text, a number or a boolean, not a map or a nested list")
}

// readNumber writes a number without an exponent, which servers do not read.
func readNumber(number json.Number) (string, error) {
	if whole, err := number.Int64(); err == nil {
		return strconv.FormatInt(whole, 10), nil
	}
	// Beyond this, a float has lost digits on its way here.
	const exact = 1 << 53
	float, err := number.Float64()
	if err != nil || float > exact || float < -exact {
		return "", errors.New("is too large a number; put it in quotes if it is meant")
	}
	return strconv.FormatFloat(float, 'f', -1, 64), nil
}

// Units of size.
const (
	kibibyte = 1 << 10
	Mebibyte = 1 << 20
	gibibyte = 1 << 30
)

var (
	sizePattern = regexp.MustCompile(`^([0-9]{1,19}(?:\.[0-9]{1,9})?) ?([a-z]{0,3})$`)
	// The server's kb, mb and gb are powers of two. Its k, m and g are powers of ten.
	sizeUnits = map[string]int64{
		"": 1, "b": 1, "k": 1e3, "m": 1e6, "g": 1e9, "t": 1e12,
		"kb": kibibyte, "mb": Mebibyte, "gb": gibibyte, "tb": 1 << 40,
		"ki": kibibyte, "mi": Mebibyte, "gi": gibibyte, "ti": 1 << 40,
		"kib": kibibyte, "mib": Mebibyte, "gib": gibibyte, "tib": 1 << 40,
	}
)

// ParseSize reads a number of bytes, in the server's units or those of Kubernetes.
func ParseSize(text string) (int64, bool) {
	match := sizePattern.FindStringSubmatch(strings.ToLower(text))
	if match == nil {
		return 0, false
	}
	number, _ := new(big.Rat).SetString(match[1])
	unit, known := sizeUnits[match[2]]
	if !known || unit == 1 && !number.IsInt() {
		return 0, false
	}
	size := new(big.Int).Mul(number.Num(), big.NewInt(unit))
	size.Quo(size, number.Denom())
	return size.Int64(), size.IsInt64()
}

// FormatSize gives each size one spelling, so that another way to write it is no change.
func FormatSize(size int64) string {
	switch {
	case size == 0:
		return "0"
	case size%gibibyte == 0:
		return fmt.Sprintf("%dgb", size/gibibyte)
	case size%Mebibyte == 0:
		return fmt.Sprintf("%dmb", size/Mebibyte)
	case size%kibibyte == 0:
		return fmt.Sprintf("%dkb", size/kibibyte)
	}
	return strconv.FormatInt(size, 10)
}
