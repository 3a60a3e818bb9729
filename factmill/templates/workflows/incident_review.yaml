name: incident_review
version: 1.0.0
description: What happened, why, what was done and what is left. The query is an issue key or a few words.
title: "Incident review: {{ query }}"

nodes:
  incident:
    type: retrieve
    links: false
    max_tokens: 600
    retries: 1
  what_happened:
    type: synthesize
    depends_on: [incident]
    title: What happened
    max_tokens: 700

  cause:
    type: retrieve
    query: "What caused {{ query }}, and why?"
    links: false
    max_tokens: 500
    retries: 1
  why:
    type: synthesize
    depends_on: [cause]
    title: Cause
    max_tokens: 500

  fix:
    type: retrieve
    query: "What fixed {{ query }}?"
    max_tokens: 400
    retries: 1
  resolution:
    type: synthesize
    depends_on: [fix]
    title: Resolution
    max_tokens: 500

  related:
    type: retrieve
    query: "What is related to {{ query }}?"
    links: false
    max_tokens: 400
    optional: true
  follow_up:
    type: synthesize
    depends_on: [related]
    title: Related work
    llm: false
    max_tokens: 500
