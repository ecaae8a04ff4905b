// What the model APIs define at each level of a request. The guard refuses everything else.
//
// The sources are the request and reply types of the SDKs in tests/clients/npm, which a test compares with
// this table; what Claude Code and Codex send; and what compatible servers add to Chat Completions.
//
// A row is `SHAPE MEMBER...`, or `SHAPE[TYPE...] MEMBER...` for objects with one of those types. Indented
// lines continue it. A shape's row without types holds for all of its types. A list has the shape of its
// items.
//
//   key          a string, number or boolean
//   key:SHAPE    an object of that shape, or a value of one of the kinds in shapes.hpp
//   ...!WORD     the member or type needs one of these words under `allow`, or its own name
//   ...~         the member or type brings input that is not in the body, so its tokens cannot be told
//   *            any other key
//   $            a string in the object's place
//   -            as a type: the object has none
//   +SHAPE       all of an earlier shape's members
#pragma once

#include <string_view>

namespace postern::proxy::llm {

constexpr std::string_view kApiTable = R"(
# Every API
flat *
id_only $ id
replayed *:null
cache_control type ttl scope
cached cache_control:cache_control prompt_cache_breakpoint:prompt_cache
prompt_cache mode ttl comparison_response_id prewarm
call model stream temperature top_p top_k max_tokens service_tier user metadata:labels tools:tool
  tool_choice:tool_choice context_management:context_management cache_control:cache_control
  fallbacks:fallback!fallbacks prompt:prompt!prompt container:container!code_execution
  mcp_servers:mcp_server!mcp web_search_options:web_search_options!web_search
context_management type compact_threshold edits:context_edit
context_edit type instructions pause_after_compaction clear_tool_inputs exclude_tools trigger:amount keep:amount
  clear_at_least:amount
amount $ type value
fallback $:model model:model max_tokens speed thinking:thinking output_config:output_config
prompt id version variables:variables
variables *:content
container $ id skills:flat type file_ids memory_limit network_policy:unread
mcp_server type name url authorization_token tool_configuration:flat
web_search_options search_context_size user_location:location
location type city country region timezone approximate:location
thinking type budget_tokens display clear_thinking block_binding:flat
format type name description strict schema:unread json_schema:format syntax definition grammar:format

# Tools. The client runs those that need no word, or the provider does so with nothing but the request.
tool type name:tool_name description strict defer_loading allowed_callers cache_control:cache_control
tool[- custom] input_schema:unread input_examples:unread eager_input_streaming async format:format custom:function
tool[function] parameters:unread output_schema:unread async namespace function:function
tool[custom] namespace
tool[namespace] tools:tool
tool[bash text_editor memory] input_examples:unread max_characters
tool[computer computer_use computer_use_preview] input_examples:unread display_height_px display_width_px
  display_number enable_zoom display_height display_width environment function:function
tool[computer_toolset browser_toolset] configs:settings
tool[wait] max_wait_seconds
tool[local_shell apply_patch clock programmatic_tool_calling~ tool_search_tool_bm25~ tool_search_tool_regex~]
tool[tool_search video_read] execution parameters:unread
tool[shell] environment:environment
tool[web_search!web_search web_search_preview!web_search] name allowed_domains blocked_domains max_uses
  response_inclusion user_location:location external_web_access indexed_web_access filters:flat
  image_settings:flat search_content_types search_context_size
tool[web_fetch!web_fetch] allowed_domains blocked_domains max_uses response_inclusion citations:citation
  max_content_tokens use_cache url_sources:unread
tool[code_execution!code_execution code_interpreter!code_execution] container:container
tool[mcp!mcp mcp_toolset!mcp] server_label server_description server_url connector_id tunnel_id authorization
  headers:flat allowed_tools:unread require_approval:unread mcp_server_name configs:settings
  default_config:flat tools:listed_tool
tool[advisor!advisor] model:model max_tokens max_uses caching:cache_control
tool[file_search!file_search] vector_store_ids max_num_results filters:unread ranking_options:unread
tool[image_generation!image_generation] action background complexity frame_count frame_duration_ms input_fidelity
  model moderation output_compression output_format partial_images quality size svg:unread
  input_image_mask:media
function name:function_name description strict parameters:unread format:format
settings *:flat
listed_tool name description input_schema:unread annotations:unread
environment type skills:unread
environment[local]
environment[container_auto!code_execution!shell container_reference!code_execution!shell] container_id file_ids
  memory_limit network_policy:unread
tool_choice $ type
tool_choice[- auto any none tool] name disable_parallel_tool_use
tool_choice[allowed_tools] mode tools:tool allowed_tools:allowed_tools
allowed_tools mode tools:tool

# Anthropic Messages
messages +call messages:turn system:block stop_sequences thinking:thinking output_config:output_config
  output_format:format anthropic_beta anthropic_version betas inference_geo speed server_timeout_minutes
  billing_policy:billing_policy compaction:compaction diagnostics:diagnostics fallback_credit_token:token
  resumption:token~ thread:thread safeguards:unread context_hint:flat user_profile_id
output_config effort format:format task_budget:task_budget
task_budget type total remaining
billing_policy type bill_to
compaction type instructions
diagnostics previous_message_id
token $ type token mode
thread type previous_message_id~
turn +replayed role content:block clear_at output_config:output_config
block +replayed $ type cache_control:cache_control
block[text] text citations:citation parsed_output:unread
block[image document] source:source transformations:flat citations:citation context title
block[search_result] source title content:block citations:citation
block[thinking redacted_thinking] thinking signature data
block[tool_use server_tool_use mcp_tool_use] id name input:unread caller:caller toolset_name server_name
  provider_specific_fields:provider_fields
block[tool_result mcp_tool_result web_search_tool_result web_fetch_tool_result advisor_tool_result
  code_execution_tool_result bash_code_execution_tool_result text_editor_code_execution_tool_result
  tool_search_tool_result] tool_use_id content:block is_error status toolset_name caller:caller
block[web_search_tool_result_error web_fetch_tool_result_error advisor_tool_result_error
  code_execution_tool_result_error bash_code_execution_tool_result_error
  text_editor_code_execution_tool_result_error tool_search_tool_result_error] error_code error_message
block[web_search_result web_fetch_result] url title page_age retrieved_at encrypted_content content:block
block[advisor_result advisor_redacted_result] text encrypted_content stop_reason
block[code_execution_result encrypted_code_execution_result bash_code_execution_result] content:block return_code
  stdout stderr encrypted_stdout
block[code_execution_output bash_code_execution_output container_upload!code_execution] file_id:no_url
block[text_editor_code_execution_view_result text_editor_code_execution_create_result
  text_editor_code_execution_str_replace_result] content file_type num_lines start_line total_lines
  is_file_update lines new_lines new_start old_lines old_start
block[tool_search_tool_search_result] tool_references:block
block[tool_reference] tool_name
block[browser_state] tabs:flat state_changes:flat
block[compaction] content encrypted_content signature tool_changes:block
block[tool_addition tool_removal] tool:tool_change
block[mcp_tool_listing] mcp_server_name tools:listed_tool
block[fallback] from:flat to:flat trigger:unread
source $:url type media_type
source[base64] data:no_url
source[text] data
source[content] content:block
source[url] url:url
source[file] file_id:no_url
citation +replayed type enabled cited_text title url source file_id encrypted_index document_index document_title
  search_result_index start_block_index end_block_index start_char_index end_char_index start_page_number
  end_page_number
caller type tool_id caller_id
tool_change type name server_name definition:tool

# Both of OpenAI's APIs
openai +call moderation:moderation parallel_tool_calls prompt_cache_key prompt_cache_options:prompt_cache
  prompt_cache_retention reasoning:reasoning safety_identifier store stream_options:stream_options top_logprobs
  frequency_penalty presence_penalty seed user_security_context:flat
moderation model policy:settings
reasoning $ effort summary generate_summary context mode experimental:settings enabled exclude max_tokens
stream_options include_usage include_obfuscation continuous_usage_stats reasoning_summary_delivery
media +replayed $:url url:url image_url:url audio_url:url file_id:no_url file_data:no_url data:no_url filename
  detail format start_seconds timestamp_seconds

# Chat Completions. From min_p on, these are the sampling options of compatible servers.
chat +openai messages:message prediction:part audio:audio function_call:function_call functions:function
  logit_bias:flat logprobs modalities n reasoning_effort:reasoning response_format:format stop
  thinking:thinking verbosity max_completion_tokens data_sources:unread!data_sources
  min_p top_a typical_p repetition_penalty repeat_penalty length_penalty min_tokens random_seed thinking_budget
  enable_thinking safe_prompt echo
audio format voice:id_only
message +replayed +cached role name content:part refusal tool_call_id tool_calls:tool_call annotations:unread
  function_call:function_call audio:spoken parsed:unread prefix reasoning reasoning_content reasoning_details:flat
  thinking_blocks:block images:part provider_specific_fields:provider_fields extra_content:settings
  context:unread!data_sources
spoken id~ data:no_url expires_at transcript
tool_call +replayed +cached id type index function:function_call custom:function_call extra_content:settings
  provider_specific_fields:provider_fields
function_call +replayed $ name arguments:unread input parsed_arguments:unread
provider_fields +replayed refusal reasoning reasoning_content signature thought_signature thought_signatures
  citations:citation thinking_blocks:block compaction_blocks:block web_search_results:block tool_results:block
part +replayed +cached $ type index
part[text refusal] text refusal
part[content] content:part
part[image_url video_url audio_url document_url input_audio file] image_url:media video_url:media audio_url:media
  document_url:media input_audio:media file:media
part[image document] source:source citations:citation context title
part[thinking redacted_thinking] thinking:part signature data

# Responses
responses +openai input:item instructions include background background_options:background_options
  conversation:id_only~ previous_response_id~ max_output_tokens max_tool_calls text:text truncation personality
  access_programs:access_programs image:image multi_agent:multi_agent~ storage_routing:storage_routing
  client_metadata:flat request_country
background_options completion_window continuation_id
text format:format verbosity
access_programs cyber
image context_compression
multi_agent enabled max_concurrent_subagents
storage_routing routing_key
item +replayed $ type id status call_id caller:caller agent:flat created_by encrypted_content metadata:flat
  internal_chat_message_metadata_passthrough:unread
item[- message agent_message] role content:content phase author recipient
item[reasoning] summary:content content:content
item[function_call custom_tool_call] name namespace arguments input async parsed_arguments:unread
  encrypted_function_args
item[function_call_output custom_tool_call_output computer_call_output] name namespace output:content
  acknowledged_safety_checks:flat
item[additional_tools tool_search_output] role execution tools:tool
item[configuration_update] reasoning:reasoning text:text tools:tool_update
item[item_reference compaction context_compaction compaction_trigger]
item[reasoning_deadline current_time_reminder] deadline reason current_time
item[video_read_call_output] execution output:video
# These tell of what a tool did, so their URLs are only text.
item[computer_call web_search_call local_shell_call shell_call apply_patch_call multi_agent_call tool_search_call]
  action:unread actions:unread operation:flat arguments:unread execution environment:unread results:flat
  pending_safety_checks:flat
item[local_shell_call_output shell_call_output apply_patch_call_output clock_call clock_call_output
  video_metadata_call_output] output:outcome max_output_length execution
item[multi_agent_call_output] action output:content
item[file_search_call code_interpreter_call] queries results:unread code container_id outputs:flat
item[image_generation_call] result:no_url action background output_format quality revised_prompt size
  error:unread svg_usage:flat
item[mcp_call mcp_list_tools mcp_approval_request mcp_approval_response] name arguments output server_label
  tools:listed_tool approval_request_id approve reason error:unread
item[program program_output] code fingerprint result
item[video_metadata_call video_read_call] execution file_id:no_url video_id start_seconds end_seconds modalities
  compression frames:unread
outcome $ stdout stderr created_by outcome:flat duration_seconds has_audio height width source_fps
video +cached $ audio:media frames:media
tool_update add:tool_entry replace:tool_entry remove:flat
tool_entry definition:tool reference:tool
content +replayed +cached $ type
content[input_text output_text summary_text reasoning_text text refusal encrypted_content] text refusal
  encrypted_content annotations:unread logprobs:unread parsed:unread
content[input_image input_file input_audio computer_screenshot input_video_reference] image_url:media
  file_url:url audio_url:url file_id:no_url file_data:no_url filename detail format:audio_format
  input_audio:media execution video_id~
audio_format $ type sample_rate

# Bedrock's Converse. What goes to the model as it is may hold neither a prompt nor a limit on tokens.
converse messages:converse_turn system:converse_block inferenceConfig:inference toolConfig:converse_tools
  guardrailConfig:guardrail projectIdentifier additionalModelRequestFields:model_fields
  additionalModelResponseFieldPaths promptVariables:settings!prompt requestMetadata:flat performanceConfig:performance
  serviceTier:performance outputConfig:converse_output
inference maxTokens temperature topP stopSequences
guardrail guardrailIdentifier guardrailVersion trace streamProcessingMode
performance latency type
model_fields anthropic_beta anthropic_version top_k top_p topK temperature stop_sequences thinking:thinking tools:tool
  tool_choice:tool_choice context_management:context_management output_config:output_config output_format:format
  reasoning_config:reasoning_config reasoningConfig:reasoning_config reasoning_effort inferenceConfig:model_inference
  frequency_penalty presence_penalty seed
reasoning_config $ type budget_tokens maxReasoningEffort
model_inference topK
converse_output effort textFormat:converse_format
converse_format type structure:converse_format jsonSchema:format
converse_tools tools:converse_tool toolChoice:converse_choice
converse_choice any:flat auto:flat tool:flat
converse_tool toolSpec:tool_spec cachePoint:cache_control systemTool:flat!system_tools
tool_spec name description strict inputSchema:converse_schema
converse_schema json:unread
converse_turn role content:converse_block
converse_block text json:unread image:converse_image document:converse_file video:converse_file audio:converse_file
  cachePoint:cache_control toolUse:converse_call toolResult:converse_result reasoningContent:converse_thought
  guardContent:converse_guarded searchResult:converse_result citationsContent:converse_cited
  toolAddition:settings toolRemoval:settings
converse_image format source:image_bytes error:flat
image_bytes bytes:image_data s3Location:flat!url_sources
converse_file format name context citations:flat source:file_bytes error:flat
file_bytes bytes:no_url text content:flat s3Location:flat!url_sources
converse_call toolUseId name type input:unread
converse_result toolUseId status type source title citations:flat content:converse_block
converse_thought reasoningText:flat redactedContent
converse_guarded text:flat image:converse_image
converse_cited content:flat citations:converse_citation
converse_citation title source sourceContent:flat location:settings
bedrock_count input:bedrock_counted
bedrock_counted converse:converse invokeModel:encoded_call
encoded_call body

# Gemini, at Google's API and on Vertex. Each key may be in snake_case too.
gemini model contents:gemini_turn systemInstruction:gemini_turn tools:gemini_tool toolConfig:gemini_choice
  safetySettings:flat generationConfig:generation labels:flat serviceTier store modelArmorConfig:flat
  continuationToken~ cachedContent!prompt outputConfig:flat!url_sources
gemini_count +gemini generateContentRequest:gemini
gemini_turn role parts:gemini_part
gemini_part text thought thoughtSignature inlineData:blob fileData:flat!url_sources functionCall:gemini_call
  functionResponse:gemini_result toolCall:gemini_call toolResponse:gemini_result executableCode:flat
  codeExecutionResult:flat videoMetadata:flat mediaResolution:flat mediaProcessing speechMetadata:flat
  audioTranscription:transcription partMetadata:unread
blob mimeType displayName data:no_url
gemini_call id name toolType args:unread partialArgs:flat willContinue
gemini_result id name toolType response:unread parts:gemini_part scheduling willContinue
transcription text finished languageCode speakerLabel startOffset endOffset words:flat
gemini_tool functionDeclarations:declaration computerUse:flat googleSearch:unread!web_search
  googleSearchRetrieval:unread!web_search enterpriseWebSearch:unread!web_search exaAiSearch:unread!web_search
  parallelAiSearch:unread!web_search googleMaps:unread!web_search urlContext:unread!web_fetch
  codeExecution:unread!code_execution mcpServers:unread!mcp fileSearch:unread!file_search
  retrieval:unread!data_sources
declaration name description behavior parameters:unread parametersJsonSchema:unread response:unread
  responseJsonSchema:unread
gemini_choice functionCallingConfig:flat retrievalConfig:gemini_place includeServerSideToolInvocations
gemini_place languageCode latLng:flat
generation temperature topP topK candidateCount maxOutputTokens stopSequences seed logprobs responseLogprobs
  presencePenalty frequencyPenalty responseMimeType responseModalities responseSchema:unread
  responseJsonSchema:unread responseFormat:gemini_formats thinkingConfig:flat mediaResolution audioTimestamp
  enableAffectiveDialog enableEnhancedCivicAnswers speechConfig:speech imageConfig:gemini_format
  audioTranscriptionConfig:transcribing translationConfig:flat modelConfig:flat modelSelectionConfig:flat
  routingConfig:routing!fallbacks
gemini_formats text:gemini_format image:gemini_format audio:gemini_format video:gemini_format
gemini_format mimeType schema:unread aspectRatio imageSize personGeneration prominentPeople outputMimeType
  outputCompressionQuality imageOutputOptions:flat bitRate sampleRate delivery duration resolution gcsUri:url
speech $ languageCode speaker voice voiceName mimeType voiceSampleAudio consentAudio voiceConsentSignature:flat
  voiceConfig:speech prebuiltVoiceConfig:speech replicatedVoiceConfig:speech multiSpeakerVoiceConfig:speech
  speakerVoiceConfigs:speech
transcribing languageCodes languageAuto:flat languageHints:flat customVocabulary adaptationPhrases wordTimestamp
  diarization mode
routing autoMode:flat manualMode:manual_routing
manual_routing modelName:model

# Codex's search, whose commands may open any URL
search id model reasoning:reasoning input:item commands:unread settings:unread max_output_tokens
)";

}  // namespace postern::proxy::llm
