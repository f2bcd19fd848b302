package builtin

import "github.com/pluglane/pluglane/plugs"

type remove struct {
	Select []plugs.Selector `toml:"select" required:"true" doc:"The parts to remove. One that is missing is passed over."`
}

func (r remove) NewPlug(Env) plugs.Plug {
	return change(func(message *plugs.Message) error {
		for _, selector := range r.Select {
			if err := message.Delete(selector); err != nil {
				return err
			}
		}
		return nil
	})
}
