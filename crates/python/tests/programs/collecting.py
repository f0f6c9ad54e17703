"""Asks Transformers for hidden states and attention weights, which it collects with hooks. An argument names a file."""

import sys

import torch
import transformers

torch.manual_seed(0)
sizes = {"hidden_size": 16, "intermediate_size": 32, "num_attention_heads": 2, "num_hidden_layers": 1, "vocab_size": 50}
encoder = transformers.BertModel(transformers.BertConfig(**sizes))
decoder = transformers.LlamaForCausalLM(transformers.LlamaConfig(**sizes, attn_implementation="eager")).eval()
tokens, seen, hooked = torch.randint(3, 50, (2, 9)), [], []

for step in range(9):
    if step == 8 and len(sys.argv) > 1:
        encoder.encoder.layer[0].register_forward_hook(lambda module, args, output: hooked.append(output))
    states = encoder(tokens, output_hidden_states=True).hidden_states
    loss = sum(state.sin().mean() for state in states)
    seen.append((states, torch.autograd.grad(loss, encoder.embeddings.word_embeddings.weight)))
for _ in range(2):
    lengths = {"min_new_tokens": 6, "max_new_tokens": 6, "pad_token_id": 0}
    seen.append(decoder.generate(tokens, output_attentions=True, return_dict_in_generate=True, **lengths).attentions)
if len(sys.argv) > 1:
    torch.save((seen, hooked), sys.argv[1])
