<workflow id="greeting">
  <input name="name" type="string"/>
  <task type="call" id="greet" handler="greet"><param name="name">{{ name }}</param></task>
</workflow>
