name: weekly_digest
version: 1.0.0
description: >-
  What was finished, reported and committed in a period, and what is urgent now.
  The query is the period, such as "last week" or "week of 2026-03-02".
title: "Digest: {{ query }}"
inputs:
  project:
    description: Only this project.
    default: ""
  urgent:
    description: The priority that needs attention.
    default: critical

nodes:
  fixed:
    type: retrieve
    query: "issues fixed {{ query }}"
    filters: {project: "{{ project }}"}
    listing: true
    limit: 10
  reported:
    type: retrieve
    query: "issues reported {{ query }}"
    filters: {project: "{{ project }}"}
    listing: true
    limit: 10
  committed:
    type: retrieve
    query: "commits {{ query }}"
    filters: {project: "{{ project }}"}
    listing: true
    limit: 8
  waiting:
    type: retrieve
    query: "newest unresolved {{ urgent }} issues"
    filters: {project: "{{ project }}"}
    listing: true
    limit: 5

  finished: {type: synthesize, depends_on: [fixed], title: Finished, llm: false}
  new: {type: synthesize, depends_on: [reported], title: Newly reported, llm: false}
  code: {type: synthesize, depends_on: [committed], title: In the code, llm: false}
  attention: {type: synthesize, depends_on: [waiting], title: Needs attention now, llm: false}
