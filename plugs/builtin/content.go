package builtin

import (
	"cmp"
	"errors"
	"fmt"
	"strings"
	"unicode/utf8"

	"github.com/pluglane/pluglane/internal/jsonscan"
	"github.com/pluglane/pluglane/plugs"
)

const (
	jsonType = "application/json"
	textType = "text/plain"
)

type content struct {
	Type string `toml:"content_type" doc:"application/json, a +json type or a text/ type. By default the message's content_type, or else JSON if the body is decoded and text if not."`
}

func (c content) Validate() error {
	_, err := isJSONType(cmp.Or(c.Type, textType))
	return err
}

func (c content) of(message *plugs.Message) (contentType string, isJSON bool, err error) {
	if contentType = c.Type; contentType == "" {
		contentType = string(message.Field(plugs.KindContentType))
	}
	if contentType == "" && message.IsJSON() {
		return jsonType, true, nil
	}
	contentType = cmp.Or(contentType, textType)
	isJSON, err = isJSONType(contentType)
	return contentType, isJSON, err
}

func isJSONType(contentType string) (bool, error) {
	media, _, _ := strings.Cut(strings.ToLower(contentType), ";")
	switch media = strings.TrimSpace(media); {
	case media == jsonType, strings.HasSuffix(media, "+json"):
		return true, nil
	case strings.HasPrefix(media, "text/"):
		return false, nil
	}
	return false, fmt.Errorf("the content type %.80q is neither JSON (%s) nor text (%s)", contentType, jsonType, textType)
}

func asText(message *plugs.Message) error {
	if message.Undecode(); !utf8.Valid(message.Body()) {
		return errors.New("the body is not UTF-8 text")
	}
	return nil
}

type parse struct{ content }

func (p parse) NewPlug(Env) plugs.Plug {
	return change(func(message *plugs.Message) error {
		switch _, isJSON, err := p.of(message); {
		case err != nil:
			return err
		case isJSON:
			return message.Decode()
		}
		return asText(message)
	})
}

type format struct{ content }

func (f format) NewPlug(Env) plugs.Plug {
	return change(func(message *plugs.Message) error {
		contentType, isJSON, err := f.of(message)
		if err != nil {
			return err
		}
		message.SetField(plugs.KindContentType, append(message.Buffer(len(contentType)), contentType...))
		if isJSON {
			return toJSON(message)
		}
		if message.IsJSON() {
			text, err := jsonscan.Text(jsonscan.Trim(message.Body()))
			if err != nil {
				return err
			}
			message.SetBody(text)
		}
		return asText(message)
	})
}
